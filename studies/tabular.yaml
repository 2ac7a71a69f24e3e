format: 1
description: Your own table (--data and --target)
time: 3m
space: tabular
data: {kind: table, compress_skew: true}

# The first trial. The root takes its width and dropout from the transformer.
modules:
  root: ramps
  transformer: {name: dense, width: 128, dropout: 0.15, lookup: auto}
  router: linear
  solver: linear
growth: {max_transformers: 3, max_leaves: 64}
recipes:
  fast:
    training: {batch_size: 256, label_smoothing: 0.02, weight_decay: 0.1, sparsity: 0.12}
    refinement: {max_epochs: 600}
    experimental: {packing: true, continuous_deepening: true}
    teacher: auto
    taught:
      modules: {transformer: {dropout: 0.0, activation: relu}}
      growth: {root_transformers: 2, max_leaves: 512, max_depth: 12}
      training: {batch_size: 512, learning_rate: 0.012}
      refinement: {refit_steps: 400}
      experimental:
        deepen_first: true
        router_share: 0.25
        trial_share: 0.03
        final_share: 0.22
        refit_share: 0.27
    capped:
      taught:
        training: {optimizer: adam}  # Muon moves only the transformers, which a cap leaves small
