format: 1
description: MNIST, downloaded once
time: 10m
space: mnist
data: {standard: mnist, kind: images}

modules:
  root: {name: conv, kernel: 5, strided: true}
  transformer: {name: conv, width: 24, pool_early: true}
  widen: 1.3
  downsample_frequency: 1
  router: {name: gap, grid: 3}
  solver: {name: gap, grid: 3}
growth: {max_transformers: 3, max_depth: 4}
recipes:
  fast:
    training: {label_smoothing: 0.02}
    augment: {warp: 0.1}
