"""Triton kernels. They never allocate, and read from device memory how much work there is."""
