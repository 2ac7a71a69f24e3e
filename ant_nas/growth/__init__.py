"""Growing a tree: the growth machine, its actions and caps, and `fit_tree`."""
