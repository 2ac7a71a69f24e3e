format: 1
description: "ANT-SARCOS: FC 128, tanh"
recipe: paper
trials: 1
data: {standard: sarcos, kind: table, task: regression}

modules:
  router: {name: mlp, width: 128, activation: tanh}
  transformer: {name: dense, width: 128, activation: tanh}
  solver: linear
recipes:
  paper:
    refinement: {epochs: 300}
