"""UMAP: rows in a few dimensions, with their neighbours still beside them.

`estimator` finds each row's neighbours, and `layout` makes an embedding of them. That takes its first positions from
`start`, and `kernels` moves them.
"""
