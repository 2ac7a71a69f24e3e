# A list is a choice, {low, high} is a range, and a module's options apply only when it is chosen.
format: 1
modules:
  transformer:
    conv:
      width: {low: 8, high: 24, step: 4}
      kernel: [3, 5]
  router:
    gap:
    conv: {width: [4, 8]}
  solver: [gap, linear]
  widen: {low: 1.2, high: 1.8}
  downsample_frequency: [1, 2]
training:
  learning_rate: {low: 0.004, high: 0.02, log: true}
  weight_decay: {low: 0.01, high: 0.1, log: true}
