"""What the centre models and the Gaussian mixture share.

`estimator.py` checks the parameters into a `Plan` (`plan.py`). A method binds itself to the rows as a `Solver`, and
`drive` (`driver.py`) calls its `coreset`, `solve` and `finish`. `CentreModel` (`model.py`) writes those three for a
method that supplies its own local algorithm. Budgets count "work": estimated nanoseconds of one core.
"""
