"""K-medoids, by the swaps of PAM (Kaufman and Rousseeuw, 1990) and FasterPAM (Schubert and Rousseeuw, 2021).

`KMedoids.fit` calls `fit_kmedoids` (`driver.py`). That hands a `MedoidSolver` to `centres.driver.drive`, which sees to
time limits, the coreset and Ctrl-C and calls its `solve`. This picks the pool: the rows that may become medoids.
`MedoidModel.local_search` (`model.py`) swaps within the pool by the kernel `swap_eagerly` (`kernels.py`), and the
memetic search (`search/memetic.py`) chooses where it starts. `distances.py` stores distances or computes them on
demand, and `halving.py` fills the pool when rows are many. A "line" holds one candidate's distances to all rows.
"""
