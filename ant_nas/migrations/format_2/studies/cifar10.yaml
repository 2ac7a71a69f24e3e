format: 1
description: CIFAR-10, downloaded once
time: 30m
space: cifar10
data: {standard: cifar10, kind: images}

modules:
  transformer: {name: conv, width: 32, layers: 2, pool_early: true}
  widen: 2.0
  downsample_frequency: 1
  router: gap
  solver: gap
growth: {max_transformers: 3, max_leaves: 8}
recipes:
  fast:
    modules:
      root: {name: conv, layers: 1}
      transformer: {residual: true, activation: silu}
    growth: {root_transformers: 3}
    training: {low_resolution: 0.4}
    refinement: {final_factor: 25}
    augment: {shift: 2, flip: true}
    # A tree takes long to train here, so the final refinement gets more of the rows and of the time.
    split: {validation: 0.05}
    experimental: {split_gain: 0.1, halving: true, validation_share: 0.05, trial_share: 0.015, final_share: 0.86}
    capped:
      experimental: {split_gain: 0}
      modules:
        root: {layers: 2}
        transformer: {width: 40, pool_first: true, separable: true}
        widen: 2.3
    taught:
      training: {synthetic_share: 0.5}
    with_exits:
      growth: {actions: [exit], root_transformers: 2, exit_reach: 0.5}
    on_gpu:
      modules: {transformer: {width: 96}}
      training: {batch_size: 512, low_resolution: 0}
      augment: {shift: 4}
      experimental: {compile_seconds: 300}
  paper:
    augment: {shift: 4, flip: true}
    refinement: {epochs: 200}
