format: 1
description: MNIST, downloaded once
time: 10m
space: mnist
data: {standard: mnist, kind: images}

modules:
  transformer: {name: conv, width: 16, pool_early: true}
  widen: 1.5
  downsample_frequency: 2
  router: gap
  solver: gap
growth: {max_transformers: 4, max_leaves: 8}
recipes:
  fast:
    augment: {warp: 0.15}
