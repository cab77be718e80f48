"""Centres under a user's own cost, or by default the least sum of Euclidean distances (the Weber problem).

`fit` is inherited from `centres/estimator.py`. `_fit_centres` calls `fit_centroids` (`model.py`), which hands a
`WeberModel` or an `OwnCostModel` to `centres.driver.drive`. They have no kernels of their own: `lloyd` labels the rows,
and `kmedians` finds the medians.
"""
