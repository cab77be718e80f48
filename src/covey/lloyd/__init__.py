"""Lloyd's algorithm (1982) and k-means++ (Arthur and Vassilvitskii, 2007), which most centre models build on.

`loop.lloyd` is the algorithm, written against the `Source` and `Run` of `protocol`. These are implemented in `memory`,
in `sharded` for any back end, and in `gpu`. In memory the path is `MemoryRun.step`, `step_kernels.run_steps`, and then
`assign` in the Hamerly, Elkan or sparse kernels, as `bounds` chooses. Their fast arithmetic is only a filter:
when it cannot tell two centres apart, float64 decides. `nearest` applies centres that are fitted.
"""
