"""One module for each experiment of the paper. `reproduce.py` runs them."""
