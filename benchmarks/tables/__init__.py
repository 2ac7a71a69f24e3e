"""Searches on tables, beside boosting, networks and other readable models."""
