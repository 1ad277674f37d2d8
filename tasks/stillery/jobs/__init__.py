"""Clusters, and the work that runs on them. The only package that knows Dask."""
