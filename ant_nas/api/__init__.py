"""The public entry points, which wire the layers below together."""
