"""K-means on a CUDA GPU, in Triton. Importing any module here needs the `gpu` extra.

`blocks` is the way in. A `GpuSource` prepares its rows (`survey`) and opens a `GpuRun`, whose step launches
`assignment_kernels` and then `update_kernels`. Kernels never allocate, and read their amount of work from the GPU.
"""
