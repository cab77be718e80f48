"""Scores of a clustering, and choosing the number of clusters.

`scores` has the public scores, and `silhouette` the routes from a metric to `kernels`. `choose_k` calls
`choosing.choose`, which runs k-means for each k (`sweep`), ranks the results, and tests the best for `valleys`.
"""
