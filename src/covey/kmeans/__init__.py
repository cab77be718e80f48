"""K-means: the least sum of squared distances (Lloyd, 1982), by a memetic search over its local optima.

`KMeans.fit` calls `fit_kmeans` (`driver.py`), which hands a solver to the shared driver. `search="lloyd"` goes straight
to `covey.lloyd.loop.lloyd`, whose step is the kernel `run_steps` (`lloyd/step_kernels.py`). A search breeds solutions
with the operators of `model.py`, which call the same loop. `exact.py` proves optima, and `batches.py` is `partial_fit`.
"""
