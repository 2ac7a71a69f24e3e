format: 1
description: Laptev and Buhmann (2014); convolutional routers, fixed
trials: 1
data: {standard: mnist, kind: images}

modules:
  router: {name: conv, width: 8, kernel: 7}
  transformer: null
  solver: constant
growth: {fixed: true, max_depth: 4}
refinement: {prune_below: 0}
