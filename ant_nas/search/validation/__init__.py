"""How a run's rows were split, and how its winner holds up on other splits."""
