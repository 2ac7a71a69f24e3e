# A list is a choice, {low, high} is a range, and a module's options apply only when it is chosen.
format: 1
modules:
  transformer:
    conv:
      width: {low: 12, high: 48, log: true}
      layers: [1, 2]
  router:
    gap:
    conv: {width: [8, 16]}
  solver: [gap, linear]
  widen: {low: 1.3, high: 3.0}
  downsample_frequency: [1, 2]
training:
  learning_rate: {low: 0.003, high: 0.03, log: true}
  weight_decay: {low: 0.01, high: 0.3, log: true}

on_gpu:
  modules:
    transformer:
      conv:
        width: {low: 24, high: 96}
with_exits:
  modules: {router: [gap]}  # exits bring their own routers
  growth:
    max_leaves: [8, 1]
  portfolio:  # Where most inputs are hard, a plain chain at the same mean cost is better.
    - {growth.max_leaves: 1, modules.widen: 2.0}
