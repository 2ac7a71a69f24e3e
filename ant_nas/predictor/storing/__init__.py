"""A model's saved form, in a folder or in a pickle."""
