"""Weighted undirected graphs, which the methods on a neighbour graph share.

A graph is a symmetric SciPy `csr_array` of float64 weights above zero, with sorted indices and no repeated entry.
`adjacency` makes one from a user's matrix, and `weights` from each row's neighbours. `parts` finds its components,
and `voting` labels a new vertex from its edges. `copies` finds rows that repeat, and `distinct` is the base of the
estimators that keep the others.
"""
