"""The one `Metric` that every method takes: its names, its parameters, and distances between rows under it.

An estimator calls `metric.check_metric`, then `Metric.fit_transform`, which checks the rows, learns what the metric
needs and returns the rows as points. `Metric.between` and `Metric.among` measure points through `blocks` and `kernels`.
`gower` has Gower's distance for mixed tables, and `precomputed` checks distances that the user supplies.
"""
