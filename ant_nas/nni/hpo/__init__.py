"""Whole trees as the trials of NNI's hyperparameter tuning."""
