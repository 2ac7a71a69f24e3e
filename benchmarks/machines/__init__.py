"""What a second worker and a GPU buy."""
