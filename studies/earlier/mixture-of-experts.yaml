format: 1
description: Jordan and Jacobs (1994); linear routers and leaves, fixed
trials: 1
data: {standard: mnist}

modules: {router: linear, transformer: null, solver: linear}
growth: {fixed: true, max_depth: 3}
refinement: {prune_below: 0}
inference: multi
