format: 1
description: Rota Bulò and Kontschieder (2014); perceptron routers, grown
trials: 1
data: {standard: mnist}

modules: {router: mlp, transformer: null, solver: constant}
