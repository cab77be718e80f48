"""K-prototypes, for numbers and categories together, and k-modes, its case without numbers (Huang, 1998).

`fit` is inherited from `centres/estimator.py`. `_check_rows` encodes the columns, and `_fit_centres` calls
`fit_prototypes` (`model.py`), which hands a `PrototypeModel` to `centres.driver.drive`. Its `refine` runs Lloyd's loop
on a `MixedRun` (`source.py`), whose step is `assign_rows` and `update_centres` (`kernels.py`). Huang moves the
prototypes after each row. Here they move after each pass.
"""
