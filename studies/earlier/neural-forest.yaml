format: 1
description: Kontschieder et al. (2015); a deep root, then linear routers; three fixed trees
trials: 1
data: {standard: mnist, kind: images}

modules:
  root: {name: all_cnn, width: 16, dropout: 0.1}
  router: gap
  transformer: null
  solver: constant
growth: {fixed: true, max_depth: 4}
refinement: {prune_below: 0}
ensemble: {size: 3, of: seeds}
inference: multi
