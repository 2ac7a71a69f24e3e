"""Teachers, and the synthetic rows that they label."""
