"""optuna-dashboard, Dask, scikit-learn and exported graphs."""
