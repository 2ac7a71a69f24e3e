format: 1
description: Ioannou et al. (2016); a convolution on every edge, fixed
trials: 1
data: {standard: mnist, kind: images}

modules:
  router: {name: mlp, width: 16}
  transformer: {name: conv, width: 16, pool_early: true}
  solver: linear
  downsample_frequency: 1
growth: {fixed: true, max_depth: 2}
refinement: {prune_below: 0}
