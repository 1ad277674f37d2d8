"""Read the time, place and owner that a question names, and turn them into filters."""
