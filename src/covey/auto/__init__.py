"""Automatic choice of the space, the method and the number of clusters.

`estimator` draws a sample (`arrays`) and holds a `contest`. That has the `pool` make each family's `candidates` in
each of the `spaces` and take their `measures`, from which the `judge` ranks them. `labelling` turns the winner into
prototypes.
"""
