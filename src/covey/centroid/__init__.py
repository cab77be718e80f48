"""Centres under a user's own cost, or by default the least sum of Euclidean distances (the Weber problem).

`CentroidClustering.fit` calls `fit_centroids` (`model.py`), which hands a `WeberModel` or an `OwnCostModel` to the
shared driver. They have no kernels of their own: rows are labelled by k-means' pass, and medians are k-medians'.
"""
