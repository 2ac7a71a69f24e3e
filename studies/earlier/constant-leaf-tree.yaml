format: 1
description: Frosst and Hinton (2017); linear routers and constant leaves, fixed
trials: 1
data: {standard: mnist}

modules: {router: linear, transformer: null, solver: constant}
growth: {fixed: true, max_depth: 5}
refinement: {prune_below: 0}
