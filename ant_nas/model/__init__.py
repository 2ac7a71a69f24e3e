"""Routers, transformers, solvers, the tree, likelihoods and costs."""
