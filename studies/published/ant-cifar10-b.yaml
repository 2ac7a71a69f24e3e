format: 1
description: "ANT-CIFAR10-B: 2 conv3-96"
extends: ant-cifar10-a

modules:
  router: {width: 96}
  transformer: {width: 96}
