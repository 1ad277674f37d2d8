"""Classifiers that users train, and their scores."""
