"""Measures of a result that use nothing of covey's. Lower is better."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score

from benchmarks.datasets import cost
from benchmarks.sweep.inputs import Sample


def centre_cost(sample: Sample, centres: Any) -> float:
    """The mean squared distance to the nearest centre."""
    return cost(sample.rows, centres) / len(sample.groups)


def label_cost(sample: Sample, labels: Any) -> float:
    """The mean squared distance to the mean of the rows with the same label."""
    rows = sample.rows.astype(np.float64)
    _, labels, sizes = np.unique(np.asarray(labels), return_inverse=True, return_counts=True)
    sums = sp.csr_matrix((np.ones(len(labels)), (labels, np.arange(len(labels))))) @ rows
    squares = [np.asarray((each.power(2) if sp.issparse(each) else each**2).sum(1)).ravel() for each in (rows, sums)]
    return float((squares[0].sum() - (squares[1] / sizes).sum()) / len(labels))


def disagreement(sample: Sample, labels: Any) -> float:
    """1 less the adjusted Rand index against the groups that the rows were drawn from."""
    return 1 - adjusted_rand_score(sample.groups, np.asarray(labels))


def as_given(sample: Sample, value: Any) -> float:
    """For a job that returns a score, which should be the same on both sides."""
    return float(value)
