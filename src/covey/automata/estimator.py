"""The AutomataClustering estimator."""

from functools import partial
from typing import Any

import numpy as np

from covey.automata.driver import Rules, peel
from covey.centres.plan import Fit, Plan
from covey.constructive.driver import SEEDINGS, coreset_of, coreset_size, fit_once, named_start
from covey.constructive.estimator import SearchlessClusterer
from covey.core import validation as check
from covey.core.rows import Matrix
from covey.evaluation.choosing import choose
from covey.lloyd.loop import lloyd
from covey.lloyd.memory import MemorySource

_REFINING_STEPS = 300
_REFINING_TOLERANCE = 1e-6


class AutomataClustering(SearchlessClusterer):
    """Clusters are peeled off one at a time, each by a collective of learning automata, one for each row.

    An automaton holds one of two alternatives: its row is in the cluster, or among the rest. Each iteration finds every
    row's ratio h of its squared distances to the rest and to the cluster. Above the upper threshold the automaton is
    pushed towards the cluster, below the lower one away, and between them towards it with probability h / (1 + h).

    Parameters
    ----------
    n_clusters : int, "auto" or None, default=8
        "auto" or None peels until none separates: that is, as many as `choose_k` finds valleys between.
    init : str, array of shape (n_clusters, n_features) or callable, default="k-means++"
        The first division, which up to ten Lloyd steps then settle: "k-means++", "random", "threshold", "maximin",
        "farthest-pair", "forel", or as for `KMeans`. A named method also divides the remaining rows afresh, three
        times, whenever a tenth of their clusters have been peeled off, the best separated first. The cheapest goes on,
        and serves to the end if all four agree.
    memory_depth : int, default=2
        The states for each alternative. From the deepest it takes this many punishments to change sides.
    max_iter : int, default=80
        The most iterations for each cluster. They end sooner when the rows have all but stopped moving.
    thresholds : (float, float) or None, default=None
        The lower and the upper. The paper leaves them open. None derives them for each cluster, so that its starting
        weight lies above the lower and nine tenths of it above the upper. If the automata then change over a tenth
        of the cluster, it is sliding onto a neighbour, and is peeled off as it started.
    linkage : "means" or "sums", default="means"
        What h compares. Sums, as published, favour the side with fewer rows, and under fixed thresholds they pull
        outsiders into a small cluster.
    annealing : bool, default=False
        The paper gives no formula. Here a row defies its automaton with probability exp(-s m / t) / 4s, where s is the
        depth of its state and m how far h lies outside the thresholds, as a share. t falls from 0.1 to 0 halfway.
    refine : bool, default=True
        Finish with k-means on all rows. The automata then work on a weighted sample of 4,000 rows, or 400 for each
        cluster if that is more. Otherwise every row has one, and the centres are the means of the clusters as they
        were peeled off.
    random_state : int, Generator, RandomState or None, default=None
    n_jobs : int or None, default=None
        Threads. None means every usable core.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_clusters_
        As in `KMeans`. Each row is labelled with its nearest centre.
    n_iter_ : int
        The most iterations that any cluster took, and at least 1.

    References
    ----------
    B. K. Lebedev, O. B. Lebedev and E. M. Lebedeva, 2016. https://doi.org/10.18522/2311-3103-2016-7-89101

    Examples
    --------
    >>> import covey
    >>> covey.AutomataClustering(2, random_state=0).fit([[0, 0], [0, 1], [9, 0], [9, 1]]).inertia_
    1.0
    """

    _seedings = SEEDINGS
    _takes_auto_k = True

    def __init__(
        self,
        n_clusters: int | str | None = 8,
        *,
        init: Any = "k-means++",
        memory_depth: int = 2,
        max_iter: int = 80,
        thresholds: tuple[float, float] | None = None,
        linkage: str = "means",
        annealing: bool = False,
        refine: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.memory_depth = memory_depth
        self.max_iter = max_iter
        self.thresholds = thresholds
        self.linkage = linkage
        self.annealing = annealing
        self.refine = refine
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _check_k(self) -> int:
        if self.n_clusters is None and not isinstance(self.init, str):
            raise ValueError("n_clusters=None makes its own starting centres. Give a number, or name a method as init.")
        return super()._check_k()

    def _check_thresholds(self) -> tuple[float, float] | None:
        if self.thresholds is None:
            return None
        if np.shape(self.thresholds) != (2,):
            raise ValueError(f"thresholds must be None or a pair (lower, upper), got {self.thresholds!r}.")
        low, high = (check.check_number("Each of the thresholds", value, allow_zero=True) for value in self.thresholds)
        if low >= high:
            raise ValueError(f"thresholds are out of order: the lower, {low}, must be below the upper, {high}.")
        return low, high

    def _fit_centres(self, X: Matrix, weights: np.ndarray | None, plan: Plan) -> Fit:
        rules = Rules(
            depth=check.check_integer("memory_depth", self.memory_depth, 1, 2**20),
            max_iter=plan.max_iter,
            thresholds=self._check_thresholds(),
            use_means=check.check_choice("linkage", self.linkage, ("means", "sums")) == "means",
            annealing=bool(self.annealing),
        )
        k = plan.k
        init = plan.init
        rng = plan.rng
        if self.n_clusters is None or isinstance(self.n_clusters, str):
            k = choose(X, weights, rng, plan.n_threads).k

        def build(source: MemorySource) -> tuple[np.ndarray, int]:
            rows = coreset_of(source, coreset_size(k), rng) if self.refine else source
            if rows.shape[0] < k:  # a few rows hold nearly all the weight
                rows = source
            if isinstance(init, str):
                construct = partial(named_start, name=init, rng=rng)
                centres, n_iter = peel(rows, construct(rows, k), construct, rules, rng)
            else:
                centres, n_iter = peel(rows, init(rng) if callable(init) else init, None, rules, rng)
            if self.refine:
                run = source.open(centres)
                lloyd(run, _REFINING_STEPS, _REFINING_TOLERANCE * source.spread)
                centres = run.centres
            return centres, max(n_iter, 1)

        return fit_once(X, weights, k, plan.n_threads, build, init if isinstance(init, np.ndarray) else None)
