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
  modules:
    transformer:
      dense:
        width: {high: 256}
        activation: [relu, silu]
        dropout: 0.0  # what synthetic rows leave of it would only slow a step
    router: [linear]  # only these two can be packed
    solver: [linear]
  growth:
    max_leaves: [1, 8, 512]
  training:
    optimizer: [muon, adam]
    weight_decay: 0.1  # synthetic rows leave too little of it to matter
    synthetic_share: {low: 0.5, high: 0.95, step: 0.05}
  portfolio:
    - {modules.root: {name: periodic, frequency: 2.0}}
    - {modules.transformer: {name: dense, width: 64}, growth.max_leaves: 1}
    - {training.synthetic_share: 0.95, training.sparsity: 0.02}
capped:
  taught:
    portfolio:
      - {training.optimizer: muon, training.synthetic_share: 0.5}  # many rows, and little noise
      - {training.synthetic_share: 0.95, training.sparsity: 0.02}  # many categories
      - {modules.transformer: {name: dense, activation: silu}}  # a smooth target
      - {modules.root: {name: periodic, frequency: 2.0}, growth.max_leaves: 1}
