apiVersion: v2
name: stillery
description: A Dask cluster for Stillery. It needs the Dask Kubernetes operator.
version: 0.1.0
