"""How candidates get their weights: by gradient steps in `descent.py`, or by least squares in `solving.py`."""
