"""The built-in routers, transformers and solvers, and the registry that names them."""
