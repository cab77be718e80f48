"""Density methods: DBSCAN (Ester and others, 1996), HDBSCAN (Campello and others, 2013) and grid clustering.

Each has a module with its estimator and driver, and a module of kernels. `DBSCAN.fit` builds a `NeighbourIndex` and
calls `dbscan`, which runs on its radius queries. `HDBSCAN.fit` takes the index's spanning tree and calls `hdbscan`,
which condenses it and selects clusters. `base` has what those two share. `GridClustering.fit` needs no index.
"""
