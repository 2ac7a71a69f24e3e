"""Pictures, text and HTML that show a tree or a run."""
