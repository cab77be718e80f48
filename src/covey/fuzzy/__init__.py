"""Fuzzy c-means (Bezdek, 1981): each row belongs to every cluster to a degree.

`fit` is inherited from `centres/estimator.py`. `_fit_centres` calls `fit_fuzzy` (`model.py`), which chooses the
exponent m and hands a `FuzzyModel` to `centres.driver.drive`. Its `refine` steps a `FuzzyRun` (`passes.py`), which
calls `take_steps` (`kernels.py`).
"""
