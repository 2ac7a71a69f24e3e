# A list is a choice, {low, high} is a range, and a module's options apply only when it is chosen.
format: 1
training:
  learning_rate: {low: 0.003, high: 0.03, log: true}
  label_smoothing: [0.02, 0.1]
