"""Pages and files made from the tables."""
