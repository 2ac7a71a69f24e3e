format: 1
description: A linear classifier or regressor
trials: 1
data: {standard: mnist}

modules: {router: linear, transformer: null, solver: linear}
growth: {actions: []}
