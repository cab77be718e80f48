"""Genie (Gagolewski, Bartoszuk and Cena, 2016): single linkage that keeps the clusters' sizes from growing too unequal.

`estimator.Genie` asks `neighbours` for the minimum spanning tree, and `merging.genie_linkage` has
`kernels.order_merges` put its edges in order. Cuts and new rows are as for the other trees of `hierarchy`.
"""
