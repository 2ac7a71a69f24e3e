"""The Optuna studies of a search, and the workers that fill them."""
