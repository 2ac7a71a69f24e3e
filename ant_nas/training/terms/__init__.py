"""Fitting the formulas and the questions of a readable tree, by least squares and not by gradient steps."""
