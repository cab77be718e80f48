"""Small jobs that compile what a contest needs after k-means: `python -m covey.auto.rehearsal JOB...`."""

import sys

import numpy as np

from covey.auto.candidates import FAMILIES, Search
from covey.auto.sample import make_sample


def rehearse(job: str) -> None:
    search = Search(make_sample(np.random.default_rng(0).normal(size=(200, 8))), is_brief=True)
    if job == "mixtures":
        search.gaussians.fit(np.arange(200, dtype=np.int32) % 2, "full", iterate=True)
    else:
        list(FAMILIES[job](search, None))


if __name__ == "__main__":
    for each in sys.argv[1:]:
        rehearse(each)
