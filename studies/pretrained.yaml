# --backbone lays these settings over those of any bundled study.
format: 1
description: A few of your own photographs, on a pretrained ResNet-18 (--data)
time: 10m
space: pretrained
backbone: resnet18.a1_in1k
data: {kind: images}

modules:
  transformer: null
  root: null
  router: {name: gap, grid: 1}
  solver: {name: gap, grid: 1}
  tuned_stages: 1
growth: {actions: [deepen], max_transformers: 2, root_transformers: 2, max_leaves: 8}
augment: {shift: 0, flip: false, warp: 0}
recipes:
  fast:
    training: {batch_size: 32, low_resolution: 0}
    experimental: {brief_trials: true, validation_share: 0.05, trial_share: 0.05, final_share: 1}
    short_time:
      modules: {tuned_stages: 0}  # each image then passes through the network once
    with_exits:
      growth: {actions: [exit], root_transformers: 1, exit_reach: 0.5}
