"""Find frames by text, example and filters."""
