"""All that is known about earlier releases. The rest of the code sees today's forms only."""
