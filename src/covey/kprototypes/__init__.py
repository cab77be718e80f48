"""K-prototypes, for numbers and categories together, and k-modes, its case without numbers (Huang, 1998).

`fit` encodes the columns and calls `fit_prototypes` (`model.py`), which hands a `PrototypeModel` to the shared driver.
Its `refine` runs Lloyd's loop on a `MixedRun` (`source.py`), whose step is `assign_rows` and `update_centres`
(`kernels.py`). Huang moves the prototypes after each row. Here they move after each pass.
"""
