"""Growth in NNI's architecture search: a model space, a strategy and an evaluator."""
