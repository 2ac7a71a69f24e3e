"""What a search stores: its folder, its database, and the queue of its trials."""
