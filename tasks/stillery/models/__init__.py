"""Pixels or texts in, numbers out. It runs without Dask or Delta."""
