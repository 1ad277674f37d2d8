"""A few relevant and varied frames for a topic."""
