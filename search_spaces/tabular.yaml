# A list is a choice, {low, high} is a range, and a module's options apply only when it is chosen.
format: 1
modules:
  root:
    periodic:
      frequency: {low: 0.1, high: 4.0, log: true}
    dense:
  transformer:
    dense:
      width: {low: 32, high: 256, log: true}
      dropout: {low: 0.0, high: 0.4, step: 0.05}
  router:
    linear:
    mlp: {width: 16}
  solver:
    linear:
    mlp: {width: 32, activation: silu}
growth:
  max_transformers: [1, 2, 3]  # under a cap, fewer are wider
training:
  learning_rate: {low: 0.002, high: 0.02, log: true}
  weight_decay: {low: 0.003, high: 0.5, log: true}
