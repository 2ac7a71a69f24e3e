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
    modules:
      root: {kernel: 3, strided: false}
      transformer: {width: 16, layers: 2, residual: true, activation: silu}
      widen: 2.0
      solver: {grid: 1}
    growth: {root_transformers: 3}
    refinement: {final_factor: 25}
    experimental: {split_gain: 0.1, brief_trials: true, validation_share: 0.05, trial_share: 0.02,
                   final_share: 0.82, full_width_rows: 600000}
    short_time:
      experimental: {final_share: 1}
    capped:
      experimental: {split_gain: 0}
      modules:
        root: {kernel: 5, strided: true, layers: 1}
        transformer: {width: 24, layers: 1, pool_first: true}
        widen: 1.3
        solver: {grid: 3}
      training: {label_smoothing: 0.02}
    taught:
      training: {synthetic_share: 0.5}
    with_exits:
      experimental: {trial_share: 0.06}  # the chain is a rival, and both must get far enough to compare
      modules: {widen: 3.0}
      growth: {actions: [exit], root_transformers: 2, exit_reach: 0.08, max_leaves: 8}
    augment: {warp: 0.1}
