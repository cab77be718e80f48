"""Clustering by a collective of learning automata, one for each row (Lebedev, Lebedev and Lebedeva, 2016).

`fit` is inherited from `centres/estimator.py`. `_fit_centres` calls `peel` (`driver.py`), which separates one cluster
after another. For each, `adapt` alternates between the two kernels of `kernels.py`: `assess` finds each row's ratio,
and `react` moves its automaton.
"""
