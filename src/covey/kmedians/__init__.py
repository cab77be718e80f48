"""K-medians: the least sum of Manhattan distances (Bradley, Mangasarian and Street, 1997).

`fit` is inherited from `centres/estimator.py`. `_fit_centres` calls `fit_kmedians` (`model.py`), which hands a
`KMediansModel` to `centres.driver.drive`. Its `refine` alternates between the kernels (`kernels.py`): `nearest_two`
labels rows, and `weighted_medians` moves centres.
"""
