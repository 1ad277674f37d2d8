"""Declared tables: what is stale, commits, hiding other owners, clean-up and checks."""
