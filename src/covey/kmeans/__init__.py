"""K-means: the least sum of squared distances (Lloyd, 1982), by a memetic search over its local optima.

`KMeans.fit` calls `fit_kmeans` (`driver.py`), which hands a solver to `centres.driver.drive`. With `search="lloyd"` its
`solve` calls `lloyd.loop.lloyd`, whose step is the kernel `run_steps` (`lloyd/step_kernels.py`). A search breeds
solutions with the operators of `model.py`: they call the same loop, or on few rows `solve` (`lloyd/packed_kernels.py`).
`exact.py` proves optima, and `batches.py` is `partial_fit`.
"""
