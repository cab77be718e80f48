"""Every public estimator, function and command beside its fastest peer, on inputs that nothing was tuned to.

    python -m benchmarks DATA sweep             # all cases
    python -m benchmarks.sweep kmeans           # those of kmeans.py
    python -m benchmarks.sweep 'Forel*fit' --cpu
    python -m benchmarks.sweep --help

Each module here that has a list `CASES` is part of the sweep:

    CASES = [
        *(
            Case(
                "KMeans", "fit", rows,
                covey=lambda X: covey.KMeans(8, random_state=0).fit(X).cluster_centers_,
                peers={"scikit-learn": lambda X: KMeans(8, random_state=0).fit(X).cluster_centers_},
                quality=centre_cost,
            )
            for rows in rotation("KMeans fit", [SMALL, MEDIUM, LARGE])
        ),
        Case(
            "KMeans", "predict", Input(heavy_tails, LARGE, container="pandas"),
            covey=After(lambda X: covey.KMeans(8).fit(X[:2000]), lambda model, X: model.predict(X)),
            peers={"scikit-learn": After(lambda X: KMeans(8).fit(X[:2000]), lambda model, X: model.predict(X))},
            quality=label_cost,
        ),
    ]

`cases.py` has `Case` and `After`, `inputs.py` the inputs, and `quality.py` the measures.

Jobs run in a worker process, in a temporary folder where they may write. The worker imports the module itself, so a
job may be a lambda. Import a peer inside its job, with `harness.peer`, to keep the worker's start short. Each job first
runs on a few hundred rows to warm up, and an error there is ignored. It is then repeated, so it must not change its
input. A peer is cut off after 3 s or three times covey's time, whichever is longer. That costs a new worker, about
3 s more, so leave out a peer that is never the fastest.
"""

from benchmarks.harness import Settings
from benchmarks.sweep.cases import find_cases
from benchmarks.sweep.inputs import MEDIUM
from benchmarks.sweep.table import sweep


def run(settings: Settings) -> None:
    sweep([entry for entry in find_cases() if not settings.quick or entry.case.input.n_rows <= MEDIUM])
