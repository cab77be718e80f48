"""Searches that know nothing of the model they improve.

`memetic.py` serves the centre models and Leiden. `genetic.py`, `swarm.py` and `hybrid.py` are the published searches,
and each has two forms: over points in a box (`encoding.py`, `kernels.py`), and over local optima (`refined.py`).
`model.py` says what a search asks of a model, `budget.py` what it may spend, and `objective.py` holds `minimize`.
"""
