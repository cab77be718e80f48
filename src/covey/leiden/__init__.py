"""Clusters of high modularity, by the Leiden algorithm (Traag, Waltman and van Eck, 2019).

`Leiden.fit` gets a graph and calls `driver.leiden`, which crosses a few quick starts and then runs the memetic search.
`model` has the search's operators, and `counting` makes a clustering have a given number of clusters. All of them run
rounds of the algorithm through `rounds`, which drives the `kernels`.
"""
