"""How good a model's answers are, and how far that figure can be trusted."""
