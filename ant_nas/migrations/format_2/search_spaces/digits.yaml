# A list is a choice, {low, high} is a range, and a module's options apply only when it is chosen.
format: 1
modules:
  transformer:
    conv:
      width: {low: 8, high: 32, step: 4}
  router: [gap, linear]
  solver: [gap, linear]
  downsample_frequency: [0, 2, 3]
training:
  learning_rate: {low: 0.004, high: 0.03, log: true}
  weight_decay: {low: 0.01, high: 0.2, log: true}
