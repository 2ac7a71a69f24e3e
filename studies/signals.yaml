format: 1
description: Your own recordings of sensors or sound (--data and --window)
time: 3m
space: signals
data: {kind: signals}
# The first trial. The root is the front end, and takes its width from the transformer.
modules:
  root: {name: statistics, carry: true}
  transformer: {name: temporal, width: 32}
  widen: 1.4
  downsample_frequency: 1
  router: pooled
  solver: pooled
growth: {root_transformers: 3, max_transformers: 3, max_leaves: 8}
sound:
  modules: {root: {name: log_mel, relative: false, bands: 24, band_dropout: 0.0}}
clips:  # words, which any microphone may hear at any distance
  modules: {root: {relative: true, bands: 16, band_dropout: 0.1}}
aligned:  # such as heartbeats, where it matters when something happens
  modules: {root: samples, solver: {name: pooled, segments: 8}}
recipes:
  fast:
    training: {batch_size: 64}
    growth: {min_steps: 60}
    refinement: {min_steps: 600, final_factor: 3, refit_steps: 200}
    augment: {slide: 0.1}
    experimental: {split_gain: 0.1, brief_trials: true, validation_share: 0.1, trial_share: 0.06,
                   final_share: 0.25, refit_untaught: true, refit_share: 0.18}
    classes:  # A quantity is often the very pace or strength that these would change.
      augment: {stretch: 0.1, gain: 0.1}
    three_axes:
      augment: {rotate: 20}
    clips:
      augment: {stretch: 0.4, gain: 0, tilt: 0.6, noise: 0.1}
    aligned:
      augment: {slide: 0.02, gain: 0.3}
    with_exits:
      growth: {actions: [exit], root_transformers: 1, exit_reach: 0.15}
