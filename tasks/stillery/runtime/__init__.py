"""Clusters, and what surrounds a task on a worker. The only package that knows Dask."""
