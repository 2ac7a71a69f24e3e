# A list is a choice, {low, high} is a range, and a module's options apply only when it is chosen.
format: 1
modules:
  transformer:
    conv:
      width: {low: 24, high: 64, step: 8}
      activation: [relu, silu]
  router:
    gap:
    conv: {width: [8, 16]}
  solver: [gap, linear]
  widen: {low: 1.5, high: 2.5}
  downsample_frequency: [1, 2]
training:
  learning_rate: {low: 0.004, high: 0.02, log: true}
  weight_decay: {low: 0.01, high: 0.1, log: true}

on_gpu:
  modules:
    transformer:
      conv:
        width: {low: 64, high: 160, step: 16}
        layers: [2, 3]
with_exits:
  modules: {router: [gap]}  # exits bring their own routers
  growth:
    max_leaves: [8, 1]
  portfolio:  # Where most inputs are hard, a plain chain at the same mean cost is better.
    - {growth.max_leaves: 1}
