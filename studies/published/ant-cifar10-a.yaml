format: 1
description: "ANT-CIFAR10-A: 2 conv3-128"
recipe: paper
trials: 1
data: {standard: cifar10, kind: images}

modules:
  router: {name: conv, width: 128, layers: 2}
  transformer: {name: conv, width: 128, layers: 2}
  solver: linear
  downsample_frequency: 1
augment: {shift: 4, flip: true}
recipes:
  paper:
    refinement: {epochs: 200}
