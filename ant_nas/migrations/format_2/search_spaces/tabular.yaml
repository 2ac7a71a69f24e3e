# A list is a choice, {low, high} is a range, and a module's options apply only when it is chosen.
format: 1
modules:
  root:
    ramps:
      size: [1, 2, 4]
    periodic:
      frequency: {low: 0.5, high: 4.0, log: true}
  transformer:
    dense:
      width: {low: 48, high: 192, log: true}
      dropout: {low: 0.0, high: 0.3, step: 0.05}
  router:
    linear:
    mlp: {width: 16}
  solver:
    linear:
    mlp: {width: 32, activation: silu}
growth:
  max_transformers: [1, 2, 3]  # under a cap, fewer are wider
training:
  learning_rate: {low: 0.004, high: 0.02, log: true}
  weight_decay: {low: 0.01, high: 0.3, log: true}
  sparsity: {low: 0.02, high: 0.5, log: true}
taught:
  modules: {router: [linear], solver: [linear]}  # only these can be packed
  training:
    synthetic_share: {low: 0.5, high: 0.85, step: 0.05}
