# A list is a choice, {low, high} is a range, and a module's options apply only when it is chosen.
format: 1
modules:
  transformer:
    conv:
      width: {low: 16, high: 48, step: 4}
      activation: [relu, silu]
  router:
    gap: {grid: [1, 3]}
    conv: {width: 4}
  solver:
    gap: {grid: [1, 3]}
  widen: {low: 1.0, high: 3.0}
  downsample_frequency: [1, 2]
training:
  learning_rate: {low: 0.004, high: 0.02, log: true}
  weight_decay: {low: 0.01, high: 0.1, log: true}

with_exits:
  modules:
    router: [gap]  # exits bring their own routers
    widen: {low: 2.0, high: 4.0}
  growth:
    exit_reach: {low: 0.03, high: 0.2, log: true}
    max_leaves: [8, 1]
  portfolio:  # Where most inputs are hard, a plain chain at the same mean cost is better.
    - {growth.max_leaves: 1}
