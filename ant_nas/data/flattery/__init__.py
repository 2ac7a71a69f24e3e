"""Signs that held-out rows are closer to the training rows than new data will be."""
