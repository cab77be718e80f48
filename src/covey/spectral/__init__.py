"""Spectral clustering, and the eigenvectors of a graph.

`estimator` makes a graph with `affinity`, and asks `eigenvectors` for its embedding. That coarsens the graph into
`levels`, and filters a block of vectors on each with `kernels`. `assignment` turns the embedding into clusters.
"""
