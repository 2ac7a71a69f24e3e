# A list is a choice, {low, high} is a range, and a module's options apply only when it is chosen.
format: 1
modules:
  root:  # the front end
    statistics:
      bands: [0, 6, 12, 24, 48]
      carry: [true, false]  # whether convolutions of the samples follow
    samples:
      positions: [16, 32, 64]
      compand: [true, false]
    log_mel:
      bands: [8, 16, 24, 40]
      frames: [10, 20, 40]
      relative: [true, false]
      band_dropout: [0.0, 0.1]
  transformer:
    temporal:
      width: {low: 12, high: 48, log: true}
      kernel: [3, 5, 7]
  solver:
    pooled:
      segments: [1, 4, 8]
  widen: {low: 1.0, high: 2.0}
  downsample_frequency: [1, 2]
growth:
  max_transformers: [2, 3]
training:
  learning_rate: {low: 0.004, high: 0.02, log: true}
  weight_decay: {low: 0.01, high: 0.3, log: true}
augment:
  stretch: [0.0, 0.1, 0.2, 0.4]
  gain: [0.0, 0.1, 0.3]
  noise: [0.0, 0.1, 0.3]
portfolio:  # each front end, and first the features that suit a forest, as they were recorded
  - {modules.root: {name: statistics, carry: false, bands: 24}, growth.max_transformers: 2,
     augment.stretch: 0.0, augment.gain: 0.0, augment.rotate: 0.0}
  - {modules.root: {name: statistics, carry: false}, growth.max_transformers: 2}
  - {augment.stretch: 0.0, augment.gain: 0.0, augment.rotate: 0.0}
  - {modules.root: samples}
  - {modules.root: {name: log_mel, bands: 8, frames: 10, relative: false}}
three_axes:
  augment:
    rotate: [0.0, 10.0, 20.0, 40.0]
sound:
  portfolio:
    - {modules.root: {name: statistics, carry: false, bands: 48}, growth.max_transformers: 2,
       augment.stretch: 0.0, augment.gain: 0.0}
    - {modules.root: {name: log_mel, bands: 40, frames: 20, relative: true}}
    - {modules.root: {name: samples, positions: 64}}
clips:
  portfolio:
    - {modules.root: {name: log_mel, bands: 24}, augment.stretch: 0.2}
    - {modules.root: {name: statistics, carry: false, bands: 24}, growth.max_transformers: 2}
    - {modules.root: {name: log_mel, relative: false}, augment.gain: 0.3}
aligned:
  portfolio:
    - {modules.root: {name: samples, compand: false}, modules.transformer.width: 16}
    - {modules.root: {name: statistics, carry: true}}
    - {modules.root: {name: statistics, carry: false, bands: 24}, growth.max_transformers: 2,
       augment.stretch: 0.0, augment.gain: 0.0}
with_exits:
  growth:
    max_leaves: [8, 1]
    exit_reach: [0.08, 0.15, 0.3]
  portfolio:  # Where most windows are hard, a plain chain at the same mean cost is better.
    - {growth.max_leaves: 1, modules.root: {name: statistics, carry: false}, growth.max_transformers: 2}
    - {modules.root: {name: statistics, carry: true, bands: 0}, growth.exit_reach: 0.3}
    - {growth.max_leaves: 1}
    - {growth.max_leaves: 1, modules.root: samples}
