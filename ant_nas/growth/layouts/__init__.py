"""The shapes that growth aims at, within the caps. They train nothing, and see no rows."""
