"""Gaussian mixtures, by expectation-maximisation (Dempster, Laird and Rubin, 1977).

`GaussianMixture.fit` calls `fit_mixture` (`driver.py`). That hands a `MixtureSolver` to `centres.driver.drive`, which
sees to time limits and Ctrl-C and calls its `solve`. This makes a first EM run from k-means, and the memetic search
(`search/memetic.py`) starts others with the operators of `MixtureModel` (`model.py`). An EM run is `run_em` (`em.py`),
and each `EMSteps.step` calls `e_step` and `m_step` (`kernels.py`). `parameters.py` converts to scikit-learn's shapes.
"""
