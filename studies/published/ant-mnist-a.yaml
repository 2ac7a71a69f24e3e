format: 1
description: "ANT-MNIST-A: conv5-40"
recipe: paper
trials: 1
data: {standard: mnist, kind: images}

modules:
  router: {name: conv, width: 40, kernel: 5, dense_layers: 2, batch_norm: false}
  transformer: {name: conv, width: 40, kernel: 5, batch_norm: false}
  solver: linear
  downsample_frequency: 1
