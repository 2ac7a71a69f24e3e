"""Small helpers that every layer may use. Nothing here knows about trees, data or searches."""
