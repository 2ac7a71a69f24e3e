"""A model as one C99 file and its header."""
