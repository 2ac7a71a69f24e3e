format: 1
description: Your own images, in class folders or arrays (--data)
time: 10m
space: images
data: {kind: images}

modules:
  transformer: {name: conv, width: 24, layers: 2, pool_early: true}
  widen: 2.0
  downsample_frequency: 1
  router: gap
  solver: gap
growth: {max_transformers: 4, max_leaves: 8}
augment: {shift: 2}

recipes:
  fast:
    # The first trial: three blocks of 32, 64 and 128 channels, each of which halves the map.
    modules:
      root: {name: conv, layers: 1}
      transformer: {width: 32, residual: true, activation: silu}
    growth: {root_transformers: 3, max_transformers: 3, exit_reach: 0.1}
    training: {batch_size: 64}
    refinement: {final_factor: 25}
    augment: {shift: 0, warp: 0.1}
    experimental: {split_gain: 0.1, brief_trials: true, validation_share: 0.05, trial_share: 0.02,
                   final_share: 0.82, full_width_rows: 600000}
    short_time:
      experimental: {final_share: 1}
    symmetric:  # most photographs
      augment: {shift: 2, flip: true, warp: 0}
      training: {low_resolution: 0.4}
      growth: {exit_reach: 0.4}
    small_images:
      modules: {downsample_frequency: 2}
    large_images:
      modules: {root: {strided: true}, transformer: {width: 16}}
      growth: {root_transformers: 4, max_transformers: 4}
      augment: {shift: 4}
    on_gpu:
      modules: {transformer: {width: 48}}
      training: {batch_size: 256, low_resolution: 0}
      experimental: {compile_seconds: 300}
    capped:
      experimental: {split_gain: 0}
      modules: {transformer: {pool_first: true}}
    taught:
      training: {synthetic_share: 0.5}
    with_exits:
      experimental: {trial_share: 0.06}  # the chain is a rival, and both must get far enough to compare
      modules:
        root: {strided: true}
        transformer: {layers: 1}
        widen: 3.0
        solver: {name: gap, grid: 3}
      growth: {actions: [exit], root_transformers: 2}
