"""What to try next, and which trees to keep."""
