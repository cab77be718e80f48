"""Where the rows are, and where the work on them runs: memory, files, a Dask cluster or a GPU.

`inputs.open_backend` turns a user's X into a `Backend`, whose three operations are in `interface`. `local`,
`dask_arrays` and `gpu` implement them. Nothing here knows any method: `lloyd/sharded.py` is k-means written on them.
"""
