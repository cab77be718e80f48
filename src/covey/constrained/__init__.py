"""K-means under rules: limits on the clusters' sizes or loads, links between rows, and known labels.

`ConstrainedKMeans.fit` checks the rules (`limits.py`, `rules.py`) and merges rows that must stay together into `Items`.
`fit_constrained` (`model.py`) hands those to `centres.driver.drive`. A refinement is `descent.descend`, which gives
many items to the kernels a border at a time (`border.py`). Its steps (`step_kernels.py`) assign by a minimum-cost flow
(`flow_kernels.py`), and then repair what a flow cannot express (`repair_kernels.py`).
"""
