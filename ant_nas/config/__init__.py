"""Study files, search spaces, recipes and overrides, resolved into one problem."""
