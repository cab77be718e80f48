"""Hierarchical clustering: agglomerative linkages (Müllner, 2011), DIANA and bisecting k-means.

`base.TreeClusterer.fit` builds a `NeighbourIndex`, has its subclass grow the tree, and cuts it (`linkage_matrix`).
`agglomerative.agglomerate` picks the route: the index's spanning tree for single linkage, `centroids` for the linkages
of means, `matrix` for those that update distances, or `connectivity` along a graph. `divisive` has the top-down trees.
Their compiled loops are in `kernels`.
"""
