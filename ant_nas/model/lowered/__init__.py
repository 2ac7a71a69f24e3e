"""The intermediate form: a model as a few kinds of operation, in which routing is an index."""
