"""Why a model answers as it does, in the user's own columns and units."""
