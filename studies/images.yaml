format: 1
description: Your own images, in class folders or arrays (--data)
time: 10m
space: images
data: {kind: images}

# The first trial. A path's transformers have 24, 48, 96 and 192 channels, and each halves the map.
modules:
  transformer: {name: conv, width: 24, layers: 2, pool_early: true}
  widen: 2.0
  downsample_frequency: 1
  router: gap
  solver: gap
growth: {max_transformers: 4, max_leaves: 8}

# No flips: they would turn a b into a d. For photographs, add --set augment.flip=true.
augment: {shift: 2}
recipes:
  fast:
    training: {batch_size: 64}
    on_gpu:
      modules: {transformer: {width: 48}}
      training: {batch_size: 256}
      experimental: {compile_seconds: 300}
