"""Neighbour queries and minimum spanning trees under any metric, shared by the density and tree methods.

`index.build_index` returns a `NeighbourIndex`. Under a norm, its queries go to `kdtree`, whose one traversal
(`traversal_kernels`) runs the tasks of `nearest_kernels` and `radius_kernels`, or to `brute_force` for few rows.
`spanning` has Boruvka's algorithm on the kd-tree, and `brute_force` has Prim's.

`graph.kneighbors` lets a `space.Space` choose among that index, `exact`, `sparse` and `approximate`. The last probes
`cells` and measures its `recall` on a sample. The dense searches share one kernel, `join_kernels.join`.
`graph_tree` makes a spanning tree from the neighbours that they find.
"""
