"""Threshold, maximin, farthest-pair and FOREL clustering, as Lebedev, Lebedev and Lebedeva (2016) describe them.

`fit` is inherited from `centres/estimator.py`. `_fit_centres` calls `fit_once` (`driver.py`) with the method's entry in
`CONSTRUCTIONS`, which also serve as `init` for `KMeans` and the automata. Threshold and FOREL end in `shift_sphere`,
and farthest-pair in `grow_chains` (`kernels.py`).
"""
