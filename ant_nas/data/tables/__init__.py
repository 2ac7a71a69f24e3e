"""Tables: what their cells mean, and how their columns become features."""
