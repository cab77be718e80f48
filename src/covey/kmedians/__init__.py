"""K-medians: the least sum of Manhattan distances (Bradley, Mangasarian and Street, 1997).

`KMedians.fit` calls `fit_kmedians` (`model.py`), which hands a `KMediansModel` to the shared driver. Its `refine`
alternates between the two kernels of `kernels.py`: `nearest_two` labels the rows, and `weighted_medians` moves centres.
"""
