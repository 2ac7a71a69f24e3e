"""The tables, and the peers, of `tables.py`."""
