"""The Segmenter estimator."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from covey.estimators import validation as check
from covey.estimators.choosing import check_k_range
from covey.estimators.kmeans import KMeans
from covey.estimators.rollback import all_or_nothing
from covey.forks import forwarded_after_fork, require_polars
from covey.methods import DEFAULT_METHOD, build_estimator, find_method
from covey.segments.choice import Choice, choose_segments, with_valleys
from covey.segments.clustering import MOST_SEGMENTS, cluster_stability, find_clusters, segment_clusters
from covey.segments.counting import final_choice, with_own_count
from covey.segments.explanation import Sample, explain, profile_table
from covey.segments.matching import number_as_before, number_by_size
from covey.segments.passes import all_rows, finish_exactly, rows_in_chunks
from covey.segments.regions import Placement, Regions, find_regions
from covey.segments.space import Rows, fit_space
from covey.tables.frames import as_frame, sample_places
from covey.tables.layout import are_unnamed
from covey.tables.long_table import LongTable
from covey.tables.roles import Column, Names, given_roles

NOISE_NAME = "No segment"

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

    choice_: Choice
    centres_: np.ndarray
    reaches_: np.ndarray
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

    @all_or_nothing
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
        seed, ks = int(rng.integers(2**31)), self._check_settings(table.height)
        if previous is not None and not isinstance(previous, Segmenter):
            raise ValueError(f"The previous model must be a Segmenter, not a {type(previous).__name__}.")
        earlier = None if previous is None else previous.predict(table)

        report(0.0, "Preparing the columns")
        places = sample_places(table, rng)
        n_sampled, (sample, places, rows) = len(places), self._prepare(table[places], places, ks, seed)
        report(0.2, "Choosing the number of segments")
        rows = self._choose(sample, rows, ks, seed)

        report(0.4, "Clustering")
        k, self.estimator_ = self._build_estimator(ks is not None, seed)
        found = find_clusters(self.estimator_, self.space_.input_for(find_method(self.method).takes, rows), k)
        chunks, centres = None, None
        if isinstance(table, LongTable):
            table = self.space_.preparation.settled(table)
            if isinstance(self.estimator_, KMeans):
                chunks = finish_exactly(self.estimator_, self.space_, table)
                found = self.estimator_.labels_ = self.estimator_.predict(rows.features)
                centres = self.estimator_.cluster_centers_ if self.estimator_.metric == "euclidean" else None
        n_found, found = len(np.unique(found[found >= 0])), self._locate(rows, found, centres)

        report(0.6, "Labelling the rows")
        if isinstance(table, pl.DataFrame) and n_sampled == table.height:
            placement = self._label_all_but(table, places)
        else:
            placement = self._label(chunks or all_rows(self.space_, table), table.height)
        placement.fill(places, self._regions.place(rows, found))
        labels, self.distances_, self.outliers_ = placement
        if previous is None or earlier is None:
            numbers = number_by_size(labels, len(self.centres_))
        else:
            numbers = number_as_before(labels, len(self.centres_), earlier, int(previous.numbering_.max()) + 1)
        self.numbering_ = np.where(self.numbering_ >= 0, numbers, -1)
        self.labels_, self.fitted_rows_ = self._numbered(labels), places

        report(0.8, "Explaining the segments")
        steadiness = cluster_stability(self.method, self.estimator_, self.space_, rows, found, k, rng)
        self.choice_ = final_choice(self.choice_, self.method, k, found, n_found, steadiness)
        self.choice_ = self.choice_.with_sample(n_sampled, table.height)
        stabilities = {int(self.numbering_[label]): float(steadiness[label]) for label in np.unique(found[found >= 0])}
        explained = Sample(sample, places, rows, self.labels_[places], self.distances_[places])
        self.segments_ = explain(self.space_, explained, self.labels_, stabilities)
        self.n_clusters_, self.n_features_in_ = len(self.segments_), table.width
        self.feature_names_in_ = np.array(table.columns, object)
        return self

    def _check_settings(self, n_rows: int) -> list[int] | None:
        """Refuse bad settings before any work, and return the numbers of segments to try."""
        if n_rows == 1:
            raise ValueError("The table has one row (n_samples=1), which cannot be divided.")
        if isinstance(self.n_clusters, str):
            check.check_choice("n_clusters, unless it is an integer,", self.n_clusters, ("auto",))
            ks = check_k_range(self.k_range)
        else:
            ks = [check.check_integer("n_clusters", self.n_clusters, 1)]
        if ks and ks[-1] > MOST_SEGMENTS:
            raise ValueError(f"At most {MOST_SEGMENTS} segments can be explained; for more, use --raw or covey.KMeans.")
        build_estimator(self.method, ks[0] if ks else None, self.method_params)
        if (self.method_params or {}).get("metric") == "precomputed":
            raise ValueError("Segmenter measures a table's rows itself. For precomputed distances, use --raw.")
        return ks

    def _prepare(
        self, sample: pl.DataFrame, places: np.ndarray, ks: list[int] | None, seed: int
    ) -> tuple[pl.DataFrame, np.ndarray, Rows]:
        """Learn the space, and return the sample without its extreme rows: their cells, places and features."""
        roles = {name: getattr(self, name) for name in ("ignore", "categorical", "numeric", "text")}
        self.space_ = fit_space(sample, given_roles(sample.columns, **roles), self.weights, seed)
        rows = self.space_.rows_of(sample)
        if np.count_nonzero(is_kept := ~rows.is_outlier) >= max(ks or [2]):
            sample, places, rows = sample.filter(is_kept), places[is_kept], rows.take(is_kept)
        if ks and ks[0] > len(places):
            raise ValueError(f"There are more segments ({ks[0]}) than rows (n_samples={len(places)}).")
        return sample, places, rows

    def _choose(self, sample: pl.DataFrame, rows: Rows, ks: list[int] | None, seed: int) -> Rows:
        """Choose the number of segments, and return the rows in the space as that has refined it."""
        first = self.space_.preparation
        self.space_, self.choice_ = choose_segments(self.space_, rows, ks, not self.weights, seed, self.n_jobs)
        if self.space_.preparation is not first:
            rows = self.space_.place(sample, rows.readings)
        if find_method(self.method).takes == "categories":
            self.space_ = with_valleys(self.space_, rows, seed, self.n_jobs)
        if ks and len(ks) == 1 and self.choice_.k != ks[0]:
            self.choice_ = Choice(ks[0], False, f"You asked for {ks[0]} segments.", None)
        return rows

    def _build_estimator(self, has_count: bool, seed: int) -> tuple[int | None, Any]:
        """The number of clusters, or None if the method decides it, and the method's estimator."""
        own_settings = with_own_count(self.method, self.method_params, has_count)
        k, settings = (self.choice_.k, self.method_params) if own_settings is None else (None, own_settings)
        metric = {"metric": find_method(self.method).text_metric} if self.space_.vocabulary else {}
        return k, build_estimator(self.method, k, settings, random_state=seed, n_jobs=self.n_jobs, **metric)

    def _locate(self, rows: Rows, found: np.ndarray, centres: np.ndarray | None) -> np.ndarray:
        """Learn which clusters are segments and where they lie, and return the rows' labels among them."""
        is_segment = segment_clusters(self.method, found, getattr(self.estimator_, "n_clusters_", 0))
        self.centres_, self.reaches_, *_ = find_regions(rows, found, is_segment, self._allows_noise, centres)
        self.numbering_ = np.where(is_segment, 0, -1)
        return self._regions.place(rows, found).labels

    @property
    def _allows_noise(self) -> bool:
        return find_method(self.method).count_parameter is None and self.estimator_.n_clusters_ > 0

    @property
    def _regions(self) -> Regions:
        return Regions(self.centres_, self.reaches_, self.numbering_ >= 0, self._allows_noise)

    def _label(self, chunks: Iterable[Rows], n_rows: int) -> Placement:
        """Each row's label, in the method's own numbering."""
        takes, regions, start = find_method(self.method).takes, self._regions, 0
        whole = Placement.empty(n_rows)
        for rows in chunks:
            part = regions.place(rows, self.estimator_.predict(self.space_.input_for(takes, rows)))
            whole.fill(slice(start, start + len(part.labels)), part)
            start += len(part.labels)
        return whole

    def _label_all_but(self, table: pl.DataFrame, fitted: np.ndarray) -> Placement:
        """Leave the `fitted` rows unset. The method has labelled them, and its `predict` may be slow to compile."""
        whole, rest = Placement.empty(table.height), np.delete(np.arange(table.height), fitted)
        if len(rest):
            readings = self.space_.preparation.read(table).take(rest)  # Spellings are judged from all cells.
            whole.fill(rest, self._label(rows_in_chunks(self.space_, [(table[rest], readings)]), len(rest)))
        return whole

    def _numbered(self, labels: np.ndarray) -> np.ndarray:
        return np.append(self.numbering_, -1).astype(labels.dtype)[labels]

    def _new_table(self, X: Any) -> Any:
        check_is_fitted(self, "segments_")
        table = _table(X)
        is_unnamed = not hasattr(X, "columns") and are_unnamed(table.columns)
        if is_unnamed and table.width != self.n_features_in_:
            raise ValueError(
                f"X has {table.width} features, but Segmenter is expecting {self.n_features_in_} features as input."
            )
        return table

    def _place(self, X: Any, accept_changes: bool) -> Placement:
        table, preparation = self._new_table(X), self.space_.preparation
        if isinstance(table, LongTable):
            table, places = preparation.settled(table), sample_places(table, np.random.default_rng(0))
            blanked = preparation.check_changes(preparation.read(table[places]), accept_changes)
            chunks = all_rows(self.space_, table, blanked)
        else:
            chunks = rows_in_chunks(self.space_, [(table, preparation.read_new(table, accept_changes))])
        return self._label(chunks, table.height)

    @forwarded_after_fork
    def assign(self, X: Any, *, accept_changes: bool = False) -> pl.DataFrame:
        """Each row's `cluster`, `cluster_name`, `distance` and `outlier` flag. Columns are matched by name.

        A column that has plainly changed its units or meaning raises a ValueError, unless `accept_changes` is set.
        """
        labels, distances, outliers = self._place(X, accept_changes)
        return self._assignments(self._numbered(labels), distances, outliers)

    def assigner(self, sample: Any, *, accept_changes: bool = False) -> Callable[[Any], pl.DataFrame]:
        """A function that does what `assign` does, for the batches of a table of which `sample` is a fair sample.

        Columns are checked for changes once, on the sample: a batch of a sorted table would seem to have changed.
        """
        preparation = self.space_.preparation
        blanked = preparation.check_changes(preparation.read(self._new_table(sample)), accept_changes)

        def assign(X: Any) -> pl.DataFrame:
            table = self._new_table(X)
            labels, distances, outliers = self._label(all_rows(self.space_, table, blanked), table.height)
            return self._assignments(self._numbered(labels), distances, outliers)

        return assign

    @forwarded_after_fork
    def predict(self, X: Any, *, accept_changes: bool = False) -> np.ndarray:
        """Each row's segment. See `assign`."""
        return self._numbered(self._place(X, accept_changes).labels)

    @forwarded_after_fork
    def prepare(self, X: Any) -> np.ndarray:
        """The rows in the space in which they are clustered, with no missing value."""
        table = self._new_table(X)
        return np.concatenate([rows.features for rows in all_rows(self.space_, table)])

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
        return self.assignments_at(slice(None))

    @forwarded_after_fork
    def assignments_at(self, rows: slice) -> pl.DataFrame:
        """A stretch of `assignments_`."""
        return self._assignments(self.labels_[rows], self.distances_[rows], self.outliers_[rows])

    @property
    def names_(self) -> dict[int, str]:
        return {segment.number: segment.name for segment in self.segments_}

    @property
    def columns_(self) -> tuple[Column, ...]:
        return self.space_.preparation.columns

    @property
    def profiles_(self) -> pl.DataFrame:
        require_polars()
        return profile_table(self.segments_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _table(X: Any) -> pl.DataFrame | LongTable:
    table = as_frame(X)
    if 0 in table.shape:
        raise ValueError(f"The table is empty: it has {table.height} rows and {table.width} columns.")
    return table
