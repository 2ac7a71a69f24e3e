"""One tree as a picture or as text."""
