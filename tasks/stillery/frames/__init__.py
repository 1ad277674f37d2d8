"""The `pictures` and `frames` tables, from all that was read."""
