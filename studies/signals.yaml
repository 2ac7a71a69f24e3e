format: 1
description: Your own recordings of sensors or sound (--data and --window)
time: 3m
space: signals
data: {kind: signals}
# The first trial. The root is the front end, and takes its width from the transformer.
modules:
  root: samples
  transformer: {name: temporal, width: 32}
  widen: 1.4
  downsample_frequency: 1
  router: pooled
  solver: pooled
growth: {root_transformers: 3, max_transformers: 3, max_leaves: 8}
training: {batch_size: 64}
sound:
  modules: {root: log_mel}
