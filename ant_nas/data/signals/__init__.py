"""Signals: recordings of sensors or of sound, which are cut into windows."""
