"""The experiments of Tanno et al. (2019)."""
