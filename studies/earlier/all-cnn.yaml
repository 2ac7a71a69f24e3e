format: 1
description: Springenberg et al. (2014); a plain convolutional network
trials: 1
data: {standard: cifar10, kind: images}

modules: {root: all_cnn, router: gap, transformer: null, solver: gap}
growth: {actions: []}
augment: {shift: 4, flip: true}
recipes:
  paper:
    refinement: {epochs: 200}
