format: 1
description: "ANT-CIFAR10-C: 2 conv3-72"
extends: ant-cifar10-a

modules:
  router: {width: 72}
  transformer: {width: 72}
  solver: gap
