"""Measurements of accuracy and speed, by subject. docs/benchmarks.md has their commands and figures."""
