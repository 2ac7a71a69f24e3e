format: 1
description: Suárez and Lutsko (1999); axis-aligned routers, grown
trials: 1
data: {standard: mnist}

modules: {router: axis, transformer: null, solver: constant}
