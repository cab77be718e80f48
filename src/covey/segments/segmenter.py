"""The Segmenter estimator."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClusterMixin, clone
from sklearn.utils.validation import check_is_fitted

from covey.estimators import validation as check
from covey.estimators.choosing import check_k_range
from covey.methods import DEFAULT_METHOD, build_estimator, find_method
from covey.segments.choice import Choice, choose_segments, segment_means, with_valleys
from covey.segments.counting import own_choice, with_own_count
from covey.segments.explanation import Sample, explain, profile_table
from covey.segments.matching import number_as_before, number_by_size, stability
from covey.segments.space import Rows, fit_space
from covey.tables.frames import as_frame
from covey.tables.layout import column_names
from covey.tables.preparation import Readings
from covey.tables.roles import Column, given_roles

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 10_000_000
CHUNK_CELLS = 500_000
MOST_SEGMENTS = 200
STABILITY_ROWS, STABILITY_ROUNDS = 2000, 5
FAR = 1.6
"""A row is unlike its segment past this many times the distance that holds 95% of the segment's rows."""
NOISE_NAME = "No segment"
_EFFORT_SETTINGS = ("search", "time_limit", "effort", "verbose")

Names = Sequence[str] | str | None
Report = Callable[[float, str], None]


class Segmenter(ClusterMixin, BaseEstimator):
    """Divides a table's rows into named, explained segments, with no preparation by hand.

    It gives each column a role, tames skew, estimates missing cells, leaves out noise columns, sets outliers aside
    and chooses the number of segments. If the table has no natural groups it returns a useful cut, and says so.
    It learns from a sample of up to 50,000 rows, and labels all of them.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        With "auto", a density method finds the number itself, and so does one that is given a ``radius``,
        ``threshold``, ``fraction``, ``ratio`` or ``distance_threshold``. If it finds only noise, all rows form one
        segment. Of more than 200 dense clusters, the smallest count as noise.
    k_range : (least, most), range, list of int or None, default=None
        What "auto" chooses from. None is 2 to 12, or to 20 for texts.
    method : str, default="kmeans"
        A name from `covey.methods.METHODS`.
    method_params : dict or None, default=None
        Parameters for the method's estimator, such as ``{"effort": 10}``.
    ignore, categorical, numeric, text : list of column names, a name, "all" or None, default=None
        Override the inferred roles. With `text`, rows are grouped by the words in those columns.
    weights : dict or None, default=None
        Override some columns' weights: 0 leaves a column out, and 1 is a full share.
    random_state : int, Generator, RandomState or None, default=0
    n_jobs : int or None, default=None
        Threads. None means every usable core.

    Attributes
    ----------
    fitted_rows_ : ndarray
        The places of the rows that the method saw: a sample of a long table, without extreme rows.
    labels_ : ndarray of shape (n_rows,)
        Each row's segment, outliers included. Segment 0 is the largest; -1 is a density method's noise.
    outliers_ : ndarray of bool, of shape (n_rows,)
        Rows with an extreme value, or far from every segment.
    distances_ : ndarray of shape (n_rows,)
        From each row to its segment's mean, in the prepared space.
    n_clusters_ : int
    segments_ : tuple of Segment
        Each segment's number, name, size, traits, profiles, rule, stability and typical rows.
    names_ : dict of int to str
    profiles_ : polars.DataFrame
        A row for each segment: its size, then each column's median or commonest level.
    columns_ : tuple of Column
        Each column's role with the reason, its weight and what was done to it.
    choice_ : Choice
        `is_clear`, the `verdict` in words and the `evidence` from `choose_k`.
    estimator_ : estimator
        The fitted method. `numbering_[label]` is the segment for one of its labels, or -1.

    Examples
    --------
    >>> import covey
    >>> from covey.tables.example import example_table
    >>> covey.Segmenter().fit(example_table()).n_clusters_
    4
    """

    centres_: np.ndarray
    numbering_: np.ndarray

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        k_range: Any = None,
        method: str = DEFAULT_METHOD,
        method_params: Mapping[str, Any] | None = None,
        ignore: Names = None,
        categorical: Names = None,
        numeric: Names = None,
        text: Names = None,
        weights: Mapping[str, float] | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.k_range = k_range
        self.method = method
        self.method_params = method_params
        self.ignore = ignore
        self.categorical = categorical
        self.numeric = numeric
        self.text = text
        self.weights = weights
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: Any = None, *, previous: "Segmenter | None" = None, progress: Report | None = None
    ) -> Self:
        """Find and explain the segments.

        Parameters
        ----------
        X : Polars or pandas frame, dict of columns, array, or list of texts
        y : ignored
        previous : Segmenter or None, default=None
            An earlier model. A segment that continues one of its segments keeps that number, and a new one gets an
            unused number.
        progress : callable or None, default=None
            Called with the share that is done and a few words on the current step.
        """
        report = progress or (lambda share, doing: None)
        table, rng = _table(X), check.random_generator(self.random_state)
        if table.height == 1:
            raise ValueError("The table has one row (n_samples=1), which cannot be divided.")
        seed, ks = int(rng.integers(2**31)), self._counts_to_try()
        build_estimator(self.method, ks[0] if ks else None, self.method_params)  # Refuse bad settings at once.
        if (self.method_params or {}).get("metric") == "precomputed":
            raise ValueError("Segmenter measures a table's rows itself. For precomputed distances, use --raw.")
        own_settings = with_own_count(self.method, self.method_params, has_count=ks is not None)
        if previous is not None and not isinstance(previous, Segmenter):
            raise ValueError(f"The previous model must be a Segmenter, not a {type(previous).__name__}.")
        earlier = None if previous is None else previous.predict(table)
        first_unused = 0 if previous is None else int(previous.numbering_.max()) + 1

        report(0.0, "Preparing the columns")
        size = min(table.height, SAMPLE_ROWS, max(SAMPLE_CELLS // table.width, 5000))
        places = np.sort(rng.choice(table.height, size, replace=False)) if size < table.height else np.arange(size)
        roles = {name: getattr(self, name) for name in ("ignore", "categorical", "numeric", "text")}
        space = fit_space(table[places], given_roles(table.columns, **roles), self.weights, seed)
        readings = space.preparation.read(table)
        rows = space.place(table[places], readings.take(places))
        if np.count_nonzero(~rows.is_outlier) >= max(ks or [2]):
            places, rows = places[~rows.is_outlier], rows.take(~rows.is_outlier)
        if ks and ks[0] > len(places):
            raise ValueError(f"There are more segments ({ks[0]}) than rows (n_samples={len(places)}).")

        report(0.2, "Choosing the number of segments")
        self.space_, self.choice_ = choose_segments(space, rows, ks, not self.weights, seed, self.n_jobs)
        if self.space_.preparation is not space.preparation:
            rows = self.space_.place(table[places], rows.readings)
        if find_method(self.method).takes == "categories":
            self.space_ = with_valleys(self.space_, rows, seed, self.n_jobs)
        report(0.4, "Clustering")
        if ks and len(ks) == 1 and self.choice_.k != ks[0]:
            self.choice_ = Choice(ks[0], False, f"You asked for {ks[0]} segments.", None)
        k, settings = (self.choice_.k, self.method_params) if own_settings is None else (None, own_settings)
        found = self._cluster(rows, k, settings, seed)
        n_found, found = len(np.unique(found[found >= 0])), self._locate(rows, found)

        report(0.6, "Labelling the rows")
        labels, self.distances_, self.outliers_ = self._label(table, readings)
        labels[places], self.distances_[places] = found, self._distances(rows.features, found)
        self.outliers_[places] = rows.is_outlier | self._is_far(found, self.distances_[places])
        if earlier is None:
            numbers = number_by_size(labels, len(self.centres_))
        else:
            numbers = number_as_before(labels, len(self.centres_), earlier, first_unused)
        self.numbering_ = np.where(self._is_segment, numbers, -1)
        self.labels_, self.fitted_rows_ = self._numbered(labels), places

        report(0.8, "Explaining the segments")
        steadiness = self._stability(rows, found, k is None, rng)
        if k is None:
            self.choice_ = own_choice(self.method, found, n_found, steadiness, self.choice_)
        elif n_found != k:
            verdict = f"{self.choice_.verdict} The method {self.method} filled {n_found} of the {k}."
            self.choice_ = self.choice_._replace(k=n_found, verdict=verdict)
        stabilities = {int(self.numbering_[label]): float(steadiness[label]) for label in np.unique(found[found >= 0])}
        sample = Sample(table[places], places, rows, self.labels_[places], self.distances_[places])
        self.segments_ = explain(self.space_, sample, self.labels_, stabilities)
        self.n_clusters_, self.n_features_in_ = len(self.segments_), table.width
        self.feature_names_in_ = np.array(table.columns, object)
        return self

    def _counts_to_try(self) -> list[int] | range | None:
        if isinstance(self.n_clusters, str):
            check.check_choice("n_clusters, unless it is an integer,", self.n_clusters, ("auto",))
            ks = check_k_range(self.k_range)
        else:
            ks = [check.check_integer("n_clusters", self.n_clusters, 1)]
        if ks and ks[-1] > MOST_SEGMENTS:
            raise ValueError(f"At most {MOST_SEGMENTS} segments can be explained; for more, use --raw or covey.KMeans.")
        return ks

    def _cluster(self, rows: Rows, k: int | None, settings: Mapping[str, Any] | None, seed: int) -> np.ndarray:
        """Fit the method, and learn which of its clusters become segments."""
        method = find_method(self.method)
        # Texts are unit rows, so Ward's rule, which takes no other metric, sees them rightly as they are.
        is_cosine = self.space_.vocabulary and method.estimator != "AgglomerativeClustering"
        shared = {"random_state": seed, "n_jobs": self.n_jobs} | ({"metric": "cosine"} if is_cosine else {})
        self.estimator_ = build_estimator(self.method, k, settings, **shared)
        found = np.asarray(self.estimator_.fit_predict(self.space_.input_for(method.takes, rows)), np.intp)
        sizes = np.bincount(found[found >= 0])
        if method.count_parameter and np.count_nonzero(sizes) > MOST_SEGMENTS:
            raise ValueError(
                f"The method {self.method} found {np.count_nonzero(sizes):,} clusters, but at most {MOST_SEGMENTS} "
                "segments can be explained. Loosen its setting, give a number of segments, or use --raw."
            )
        numbers = number_by_size(found, len(sizes))
        self.numbering_ = np.where((sizes > 0) & (numbers < MOST_SEGMENTS), numbers, -1) if len(sizes) else np.arange(1)
        return found

    @property
    def _is_segment(self) -> np.ndarray:
        return self.numbering_ >= 0

    @property
    def _allows_noise(self) -> bool:
        return find_method(self.method).count_parameter is None and self.estimator_.n_clusters_ > 0

    def _locate(self, rows: Rows, found: np.ndarray) -> np.ndarray:
        """Learn where each segment lies and how far it reaches, and return the rows' labels among the segments."""
        found = np.where(np.append(self._is_segment, False)[found], found, -1 if self._allows_noise else 0)
        is_member = found >= 0
        means = segment_means(rows.features[is_member], found[is_member])
        self.centres_ = np.pad(means, [(0, len(self._is_segment) - len(means)), (0, 0)])
        distances = self._distances(rows.features, found)
        pooled = np.quantile(distances[is_member], 0.95)
        reaches = np.zeros(len(self.centres_))
        for label in np.flatnonzero(self._is_segment):
            reaches[label] = np.quantile(np.r_[distances[found == label], pooled], 0.95)
        self.reaches_ = FAR * np.maximum(reaches, max(pooled, 0.25 * np.sqrt(rows.features.var(axis=0).sum()), 1e-9))
        return found

    def _stability(self, rows: Rows, found: np.ndarray, counts_itself: bool, rng: np.random.Generator) -> np.ndarray:
        takes, k = find_method(self.method).takes, int(self._is_segment.sum())
        usual = clone(self.estimator_)
        defaults = type(usual)().get_params()
        usual.set_params(**{name: defaults[name] for name in _EFFORT_SETTINGS if name in defaults})
        if hasattr(self.estimator_, "method_"):  # It would choose another way for fewer rows.
            usual.set_params(method=self.estimator_.method_)
        if counts_itself:  # It would see other clusters in a much thinner sample.
            n_rows, n_rounds = len(found) * 9 // 10, 2
        else:
            n_rows, n_rounds = min(len(found) * 2 // 3, max(STABILITY_ROWS, 40 * k)), STABILITY_ROUNDS

        def recluster(chosen: np.ndarray) -> np.ndarray:
            # The fit on all the rows has said what is to be said. Fewer may be too few for the method's settings.
            with warnings.catch_warnings(action="ignore"), suppress(ValueError):
                return np.asarray(usual.fit_predict(self.space_.input_for(takes, rows.take(chosen))), np.intp)
            return np.full(len(chosen), -1)

        return stability(found, recluster, n_rows, n_rounds, rng) if n_rows >= max(k, 2) else np.zeros(found.max() + 1)

    def _among_segments(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """A row of a cluster that is no segment is noise or, where there is no noise, goes to the nearest segment."""
        segments = np.flatnonzero(self._is_segment)
        strays = ~np.isin(labels, segments)
        if self._allows_noise:
            labels[strays] = -1
        elif strays.any():
            labels[strays] = segments[cdist(features[strays], self.centres_[segments]).argmin(axis=1)]
        return labels

    def _chunks(self, table: pl.DataFrame, readings: Readings) -> Iterator[Rows]:
        step = max(CHUNK_CELLS // self.centres_.shape[1], 1000)
        for start in range(0, table.height, step):
            yield self.space_.place(table.slice(start, step), readings.take(slice(start, start + step)))

    def _label(self, table: pl.DataFrame, readings: Readings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The method's label for each row, its distance, and whether it is an outlier."""
        takes, parts = find_method(self.method).takes, []
        for rows in self._chunks(table, readings):
            labels = np.asarray(self.estimator_.predict(self.space_.input_for(takes, rows)), np.intp)
            labels = self._among_segments(rows.features, labels)
            distances = self._distances(rows.features, labels)
            parts.append((labels, distances, rows.is_outlier | self._is_far(labels, distances)))
        labels, distances, outliers = map(np.concatenate, zip(*parts, strict=True))
        return labels, distances, outliers

    def _distances(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        offsets = features - self.centres_.take(labels, axis=0)
        return np.where(labels < 0, np.nan, np.sqrt(np.einsum("ij,ij->i", offsets, offsets)))

    def _is_far(self, labels: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return (labels < 0) | (distances > self.reaches_[labels])

    def _numbered(self, labels: np.ndarray) -> np.ndarray:
        return np.append(self.numbering_, -1)[labels]

    def _new_table(self, X: Any) -> pl.DataFrame:
        check_is_fitted(self, "segments_")
        table = _table(X)
        is_unnamed = table.columns == column_names([""] * table.width) and not hasattr(X, "columns")
        if is_unnamed and table.width != self.n_features_in_:
            raise ValueError(
                f"X has {table.width} features, but Segmenter is expecting {self.n_features_in_} features as input."
            )
        return table

    def assign(self, X: Any, *, accept_changes: bool = False) -> pl.DataFrame:
        """Each row's `cluster`, `cluster_name`, `distance` and `outlier` flag. Columns are matched by name.

        A column that has plainly changed its units or meaning raises a ValueError, unless `accept_changes` is set.
        """
        table = self._new_table(X)
        readings = self.space_.preparation.without_changes(self.space_.preparation.read(table), accept_changes)
        labels, distances, outliers = self._label(table, readings)
        return self._assignments(self._numbered(labels), distances, outliers)

    def predict(self, X: Any, *, accept_changes: bool = False) -> np.ndarray:
        """Each row's segment. See `assign`."""
        return self.assign(X, accept_changes=accept_changes)["cluster"].to_numpy(writable=True)

    def prepare(self, X: Any) -> np.ndarray:
        """The rows in the space in which they are clustered, with no missing value."""
        table = self._new_table(X)
        return np.concatenate([rows.features for rows in self._chunks(table, self.space_.preparation.read(table))])

    def _assignments(self, labels: np.ndarray, distances: np.ndarray, outliers: np.ndarray) -> pl.DataFrame:
        cluster = pl.Series(labels, dtype=pl.Int64)
        return pl.DataFrame(
            {
                "cluster": cluster,
                "cluster_name": cluster.replace_strict(self.names_, default=NOISE_NAME, return_dtype=pl.String),
                "distance": pl.Series(distances, nan_to_null=True).round(3),
                "outlier": outliers,
            }
        )

    @property
    def assignments_(self) -> pl.DataFrame:
        """What `assign` gives, for the rows of the fit."""
        return self._assignments(self.labels_, self.distances_, self.outliers_)

    @property
    def names_(self) -> dict[int, str]:
        return {segment.number: segment.name for segment in self.segments_}

    @property
    def columns_(self) -> tuple[Column, ...]:
        return self.space_.preparation.columns

    @property
    def profiles_(self) -> pl.DataFrame:
        return profile_table(self.segments_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _table(X: Any) -> pl.DataFrame:
    table = as_frame(X)
    if table.is_empty():
        raise ValueError(f"The table is empty: it has {table.height} rows and {table.width} columns.")
    return table
