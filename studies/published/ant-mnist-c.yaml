format: 1
description: "ANT-MNIST-C: conv5-5"
extends: ant-mnist-a

modules:
  router: {width: 5}
  transformer: {width: 5}
  downsample_frequency: 2
