"""Gaussian mixtures, by expectation-maximisation (Dempster, Laird and Rubin, 1977).

`GaussianMixture.fit` calls `fit_mixture` (`driver.py`), which hands a `MixtureSolver` to the shared driver. That makes
a first EM run from k-means, and then searches with the operators of `model.py`. An EM run is `run_em` (`em.py`), and
each of its steps calls `e_step` and `m_step` (`kernels.py`). `parameters.py` has scikit-learn's shapes.
"""
