format: 1
description: scikit-learn's 1,797 digits of 8×8 pixels; no download
time: 60s
space: digits
data: {standard: digits, kind: images}

modules:
  transformer: {name: conv, width: 16, pool_early: true}
  widen: 1.5
  downsample_frequency: 2
  router: gap
  solver: gap
growth: {max_transformers: 4, max_leaves: 8}
recipes:
  fast:
    training: {batch_size: 64}
    growth: {min_steps: 60}
    refinement: {min_steps: 400}
    augment: {warp: 0.1}
    with_exits:
      growth: {actions: [exit]}
