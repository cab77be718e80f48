"""What the centre models share.

`estimator.py` checks the parameters into a `Plan` (`plan.py`). A method binds itself to the rows as a `Solver`, mostly
by subclassing `CentreModel` (`model.py`), and `drive` (`driver.py`) runs that: sample, search, refine on all rows.
"""
