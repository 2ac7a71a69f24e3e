"""A tree with its preprocessing and labels: predict, evaluate, save, load."""
