"""The training loop, recipes, growth, refinement and pruning."""
