"""K-medoids: the k rows with the least sum of distances, by FasterPAM's swaps (Schubert and Rousseeuw, 2021).

`KMedoids.fit` calls `fit_kmedoids` (`driver.py`), which hands a `MedoidSolver` to the shared driver. That picks a pool
of candidate rows, and a `MedoidModel` (`model.py`) swaps among them with the kernel `swap_eagerly` (`kernels.py`).
`distances.py` stores or measures the distances, and `halving.py` scores candidates on samples when rows are many.
"""
