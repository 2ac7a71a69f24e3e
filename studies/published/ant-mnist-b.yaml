format: 1
description: "ANT-MNIST-B: conv3-40"
extends: ant-mnist-a

modules:
  router: {kernel: 3}
  transformer: {kernel: 3}
  downsample_frequency: 2
