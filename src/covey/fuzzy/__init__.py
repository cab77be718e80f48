"""Fuzzy c-means (Bezdek, 1981): each row belongs to every cluster to a degree.

`FuzzyCMeans.fit` calls `fit_fuzzy` (`model.py`), which chooses the exponent m and hands a `FuzzyModel` to the shared
driver. Its `refine` steps a `FuzzyRun` (`passes.py`), and each step is one call of `take_steps` (`kernels.py`).
"""
