"""Folders, buckets, Parquet files, Delta logs and the lease. The only package that knows Delta."""
