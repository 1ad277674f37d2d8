"""Shots and key frames."""
