"""What every method needs.

`validation` checks the input and `base` the fitted state. `rows` wraps a matrix for the kernels, and `sampling` draws
from it. `tile` is the distance kernel that most methods share, and `row_kernels` the exact arithmetic behind it.
"""
