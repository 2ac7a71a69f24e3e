"""How a tree's modules get their weights: by gradient steps, or by least squares."""
