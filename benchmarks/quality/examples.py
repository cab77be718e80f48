"""What the judge learns from: the candidates for generated data, with their measures and their true scores."""

import warnings
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.metrics import adjusted_rand_score

from benchmarks.planted import DOMAINS, planted_table
from benchmarks.quality.embeddings import embeddings
from benchmarks.quality.measurements import measurements
from benchmarks.quality.purchases import purchases
from benchmarks.quality.records import records
from benchmarks.quality.scenes import cloud, even_cloud, scene
from covey.auto.measures import agreements
from covey.auto.pool import Pool
from covey.auto.spaces import View, judged_rows, views_of
from covey.segments.space import draw_sample, fit_space
from covey.segments.views import alternatives_for, without_derived
from covey.tables.cells.spellings import NO_SPELLINGS

SOURCES = {
    "scene": 0.38,
    "measurements": 0.23,
    "planted": 0.025,
    "embeddings": 0.06,
    "purchases": 0.06,
    "records": 0.055,
    "cloud": 0.07,
    "even cloud": 0.065,
    "continuum": 0.055,
}
N_EXAMPLES = 6400


class Example(NamedTuple):
    source: str
    names: list[str]
    measures: np.ndarray
    rand: np.ndarray
    refinement: np.ndarray
    n_free: int
    """The first candidates are the families' own levels. The rest have the true number of clusters."""
    ks: np.ndarray
    scores: np.ndarray
    true_k: int


def generate(source: str, rng: np.random.Generator) -> tuple[np.ndarray | pl.DataFrame, np.ndarray]:
    match source:
        case "scene":
            return scene(rng)
        case "measurements":
            return measurements(rng, True)
        case "planted":  # Seeds from 1,000 are kept for benchmarks.
            return planted_table(rng.choice(list(DOMAINS)), int(rng.integers(1000)))
        case "embeddings":
            return embeddings(rng, rng.random() < 0.92)
        case "purchases":
            return purchases(rng)
        case "records":
            return records(rng)
        case "continuum":
            return measurements(rng, False)
    X = cloud(rng) if source == "cloud" else even_cloud(rng)
    return X, np.zeros(len(X), int)


def table_sample(table: pl.DataFrame, rng: np.random.Generator) -> tuple[list[View], np.ndarray]:
    space = without_derived(fit_space(table, {}, None, 0, NO_SPELLINGS), table)
    sample = draw_sample(space, table, np.arange(table.height), 2, rng)
    views = alternatives_for(space, sample.rows).views
    return views, sample.places[: len(views[0].features)]


def array_sample(X: np.ndarray, rng: np.random.Generator) -> tuple[list[View], np.ndarray]:
    rows = rng.permutation(len(X))[: judged_rows(X.shape[1])]
    return views_of(X[rows].astype(float)), rows


def example_of(source: str, views: list[View], references: list[np.ndarray]) -> Example:
    """A candidate's score is its best against the references, without their rows of -1."""
    true_k = len(np.unique(references[0][references[0] >= 0]))
    pool = Pool(views, 1)
    entries = pool.entries()
    n_free = len(entries)
    entries += pool.entries(true_k) if true_k > 1 else []
    rand, refinement = agreements([entry.labels for entry in entries])
    distinct = {entry.labels.tobytes(): entry.labels for entry in entries}
    scores = {
        key: max(adjusted_rand_score(truth[truth >= 0], labels[truth >= 0]) for truth in references)
        for key, labels in distinct.items()
    }
    return Example(
        source=source,
        names=list(entries[0].measures),
        measures=np.array([list(entry.measures.values()) for entry in entries], np.float16),
        rand=rand.astype(np.float16),
        refinement=refinement.astype(np.float16),
        n_free=n_free,
        ks=np.array([entry.k for entry in entries]),
        scores=np.array([scores[entry.labels.tobytes()] for entry in entries], np.float32),
        true_k=true_k,
    )


def make_example(seed: int) -> Example:
    rng = np.random.default_rng(seed)
    source = str(rng.choice(list(SOURCES), p=list(SOURCES.values())))
    data, truth = generate(source, rng)
    is_table = isinstance(data, pl.DataFrame)
    if is_table and all(dtype.is_numeric() for dtype in data.dtypes) and rng.random() < 0.25:
        data = data.to_numpy()
    elif not is_table and data.shape[1] <= 20 and rng.random() < 0.3:
        data = pl.DataFrame(data.astype(float), [f"measure_{place}" for place in range(data.shape[1])], orient="row")
    with warnings.catch_warnings(action="ignore"):
        views, rows = (table_sample if isinstance(data, pl.DataFrame) else array_sample)(data, rng)
    return example_of(source, views, [truth[rows]])
