format: 1
description: SARCOS, 7 torques of a robot arm from 21 inputs; downloaded once
extends: tabular
space: tabular
data: {standard: sarcos, task: regression}

modules:
  transformer: {dropout: 0.05}
recipes:
  paper:
    refinement: {epochs: 300}
