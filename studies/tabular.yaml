format: 1
description: Your own table (--data and --target)
time: 3m
space: tabular
data: {kind: table}

# The first trial. The root takes its width and dropout from the transformer.
modules:
  root: ramps
  transformer: {name: dense, width: 128, dropout: 0.15}
  router: linear
  solver: linear
growth: {max_transformers: 3, max_leaves: 64}
recipes:
  fast:
    training: {batch_size: 256, label_smoothing: 0.02, weight_decay: 0.1, sparsity: 0.12}
    refinement: {max_epochs: 600}
