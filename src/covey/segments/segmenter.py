"""The Segmenter estimator."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from sklearn import get_config
from sklearn.base import ClusterMixin
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from covey.backends.inputs import is_dask_frame
from covey.centres.prototypes import Prototypes
from covey.core import validation as check
from covey.core.base import CheckedEstimator, all_or_nothing, check_preparation, reporting_damage
from covey.forks import forwarded_after_fork, require_polars
from covey.jit.blas import one_blas_thread
from covey.jit.threads import thread_count
from covey.methods import DEFAULT_METHOD, find_method, sets_limits, settled_method
from covey.segments.choice import Choice
from covey.segments.clustering import cluster_stability
from covey.segments.explanation import explain, profile_table, shown_column, with_outcomes
from covey.segments.labelling import Labeller, all_rows, rows_in_chunks
from covey.segments.levels import Level, describe_levels
from covey.segments.logs import assigned_customers, fit_log, is_log_for, place_lines
from covey.segments.matching import number_as_before, number_by_size
from covey.segments.nesting import other_levels
from covey.segments.outcomes import fit_outcomes
from covey.segments.regions import Placement, Regions
from covey.segments.renaming import keep_names, set_names
from covey.segments.steps import Steps, Table
from covey.segments.texts import with_encoder
from covey.segments.verdict import judge_segments
from covey.tables.cells.spellings import NO_SPELLINGS, Spelling
from covey.tables.columns.changes import AsOf, find_offsets
from covey.tables.columns.roles import Column, Names, without_addressed_columns
from covey.tables.frames import as_frame, sample_places
from covey.tables.io.formats import are_unnamed
from covey.tables.io.long_table import LongTable
from covey.tables.logs.recipe import Recipe

if TYPE_CHECKING:
    from covey.segments.limits import Balance

NOISE_NAME = "No segment"

Report = Callable[[float, str], None]


class Segmenter(ClusterMixin, CheckedEstimator):
    """Divides a table's rows into named, explained segments, with no preparation by hand.

    It gives each column a role, estimates missing cells and sets outliers aside. It then chooses how to scale and weigh
    the columns, the method and the number of segments, as `AutoCluster` does. If the table has no natural groups it
    returns a useful cut, and says so. It learns from a sample of up to 50,000 rows, and labels all of them.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        With "auto", a density method finds the number itself, and so does one that is given a ``radius``,
        ``threshold``, ``fraction``, ``ratio`` or ``distance_threshold``. If it finds only noise, all rows form one
        segment. Of more than 200 dense clusters, the smallest count as noise.
    k_range : (least, most), range, list of int or None, default=None
        What "auto" chooses from. None is 2 to 200, or to 20 for texts.
    method : str, default="auto"
        A name from `covey.methods.METHODS`. With any `method_params`, "auto" means "kmeans".
    method_params : dict or None, default=None
        Parameters for the method's estimator, such as ``{"effort": 10}``.
    ignore, categorical, numeric, text : list of column names, a name, "all" or None, default=None
        Override the inferred roles. With `text`, rows are grouped by the words in those columns.
    embed : str, path or None, default=None
        A sentence encoder in ONNX form, by which rows are grouped by the meaning of their texts: a folder, or a name on
        the Hugging Face Hub such as "Xenova/all-MiniLM-L6-v2", which is then downloaded. It needs ``covey[text]``.
    weights : dict or None, default=None
        Override some columns' weights: 0 leaves a column out, and 1 is a full share. A text with a weight counts
        beside the other columns.
    outcomes : list of column names, a name or None, default=None
        Columns to measure for each segment, such as churn or revenue. They play no part in finding the segments,
        and `predict` does not need them.
    show : str or None, default=None
        A column whose cells name each segment's typical rows, for a table of countries or products. The model and
        the report then hold those cells.
    by : str or None, default=None
        The customer's column in a log, such as order lines. The lines are rolled up to one row for each customer, with
        recency, frequency and value, and those rows are segmented. Each line takes its customer's segment, or -1.
    size_min, size_max, balanced
        Limits on each segment's size, as for `ConstrainedKMeans`, which is then the method. They hold over all rows.
    balance_by : str or None, default=None
        A column whose total is a segment's size, such as revenue. With no limit, the totals are equal to within 1%.
    random_state : int, Generator, RandomState or None, default=0
        Draws the sample of a long table, and starts the method's search.
    n_jobs : int or None, default=None
        Threads. None means every usable core.

    Attributes
    ----------
    fitted_rows_ : ndarray
        The places of the rows that the method saw, in its order: a sample of a long table, without extreme rows.
    labels_ : ndarray of shape (n_rows,)
        Each row's segment, outliers included. Segment 0 is the largest; -1 is a density method's noise.
    outliers_ : ndarray of bool, of shape (n_rows,)
        Rows with an extreme value, or far from every segment.
    distances_ : ndarray of shape (n_rows,)
        From each row to its segment's mean, in the prepared space.
    n_clusters_ : int
    segments_ : tuple of Segment
        Each segment's number, name, size, traits, profiles, rule, stability, typical rows and outcomes.
    levels_ : tuple of Level
        A coarser and a finer segmentation, where the automatic choice found them, and how they nest.
    names_ : dict of int to str
    profiles_ : polars.DataFrame
        A row for each segment: its size and outcomes, then each column's median or commonest level.
    columns_ : tuple of Column
        Each column's role with the reason, its weight and what was done to it.
    choice_ : Choice
        `is_clear`, the `verdict` in words, the `candidates` that were considered, and k-means' `evidence` for each k.
    rollup_ : polars.DataFrame or None
        With `by`, each customer's figures and labels. Sizes, profiles and row numbers refer to it. It is not saved.
    recipe_ : Recipe or None
        With `by`, how the figures are worked out.
    balance_ : Balance or None
        With limits: their `least` and `most`, the segments' `loads`, and the `cost` over that of k-means, as a share.
    estimator_ : estimator or None
        The fitted method, or None if "auto" chose one that `prototypes_` stand for.
        `numbering_[label]` is the segment for one of its labels, or -1.
    prototypes_ : Prototypes or None
        Means of several rows each, by which rows are labelled if the estimator would need stored rows for that. A saved
        model then has no `estimator_`.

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
    prototypes_: Prototypes | None = None
    levels_: tuple[Level, ...] = ()
    recipe_: Recipe | None = None
    rollup_: pl.DataFrame | None = None
    balance_: "Balance | None" = None
    given_names_: dict[int, str] | None = None

    _fitted_attribute = "segments_"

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
        embed: str | PathLike[str] | None = None,
        weights: Mapping[str, float] | None = None,
        outcomes: Names = None,
        show: str | None = None,
        by: str | None = None,
        size_min: float | None = None,
        size_max: float | None = None,
        balanced: bool | float = False,
        balance_by: str | None = None,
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
        self.embed = embed
        self.weights = weights
        self.outcomes = outcomes
        self.show = show
        self.by = by
        self.size_min = size_min
        self.size_max = size_max
        self.balanced = balanced
        self.balance_by = balance_by
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        previous: "Segmenter | None" = None,
        progress: Report | None = None,
        spellings: Mapping[str, Spelling] = NO_SPELLINGS,
    ) -> Self:
        """Find and explain the segments.

        Parameters
        ----------
        X : Polars, pandas or Dask frame, dict of columns, array, or list of texts
            A Dask frame is described by a sample. Its `labels_` are lazy, and `assign` gives the other results.
        y : ignored
        previous : Segmenter or None, default=None
            An earlier model. A segment that continues one of its segments keeps that number and any name
            from `rename`, and a new one gets an unused number.
        progress : callable or None, default=None
            Called with the share that is done and a few words on the current step.
        spellings : mapping, optional
            For the commands: how they read the file's numbers and dates, so that new files are read alike.
        """
        if is_dask_frame(X):
            from covey.segments.lazy import fit_lazily

            fit_lazily(self, X, previous=previous, progress=progress)
            return self
        if self.by is not None:
            fit_log(self, _table(X), previous=previous, progress=progress, spellings=spellings)
            return self
        report = progress or (lambda share, doing: None)
        table = without_addressed_columns(_table(X))
        rng = check.random_generator(self.random_state)
        seed = int(rng.integers(2**31))
        steps = Steps(self, table, spellings, seed)
        if previous is not None and not isinstance(previous, Segmenter):
            raise ValueError(f"The previous model must be a Segmenter, not a {type(previous).__name__}.")
        earlier = None if previous is None else (previous.predict(table), int(previous.numbering_.max()) + 1)

        report(0.0, "Preparing the columns")
        space, sample = steps.prepare(rng)
        outcomes = fit_outcomes(sample.table, self.outcomes, self.numeric, self.categorical, spellings)
        show = shown_column(self.show, sample.table)
        report(0.2, "Choosing the method and the number of segments")
        with one_blas_thread():
            plan, sample = steps.plan(space, sample)
        space = plan.space
        if isinstance(table, LongTable):
            table = space.preparation.settled(table)
        report(0.5, "Clustering the rows")
        clustering, labeller, sample, placement = steps.divide(plan, sample, table)
        found = placement.labels[sample.places].astype(np.intp)
        numbering = _numbering(placement.labels, labeller.regions.is_segment, earlier)
        labels = _numbered(placement.labels, numbering)
        report(0.8, "Explaining the segments")
        if plan.contest and plan.winner and clustering.prototypes:
            steadiness = plan.contest.stabilities(plan.winner.entry, found)
        else:
            plan = plan._replace(winner=None)
            steadiness = cluster_stability(clustering, space, sample.rows, found, rng)
        stabilities = {int(numbering[label]): float(steadiness[label]) for label in np.unique(found[found >= 0])}
        segments = explain(space, sample, labels, placement.distances[sample.places], stabilities, show)
        segments = with_outcomes(segments, outcomes, table, labels)
        with one_blas_thread():
            others = other_levels(plan, sample.rows, found, steps.n_threads) if steps.is_auto else {}
        levels = describe_levels(
            space, sample, segments, labels[sample.places], others.get("coarser"), others.get("finer")
        )
        choice = judge_segments(plan, clustering, found, steadiness, steps.has_given_k, steps.is_auto)

        self.space_ = space
        self.estimator_ = clustering.estimator
        self.prototypes_ = labeller.prototypes
        self.centres_ = labeller.regions.centres
        self.reaches_ = labeller.regions.reaches
        self.numbering_ = numbering
        self.labels_ = labels
        self.distances_ = placement.distances
        self.outliers_ = placement.outliers
        self.fitted_rows_ = sample.places
        self.balance_ = steps.limits.balance(labels, plan.k, sample, self.n_jobs) if steps.limits else None
        self.choice_ = (self.balance_.told_in(choice) if self.balance_ else choice).with_sample(
            sample.n_drawn, table.height
        )
        self.segments_ = segments
        self.levels_ = levels
        self.n_clusters_ = len(segments)
        self.n_features_in_ = table.width
        self.feature_names_in_ = np.array(table.columns, object)
        self.recipe_ = self.rollup_ = None
        keep_names(self, previous)
        return self

    def rename(self, names: Mapping[int, str]) -> Self:
        """Name segments by their numbers, as in ``{0: "Champions"}``. A fit with this `previous` keeps them."""
        check_is_fitted(self, "segments_")
        set_names(self, names, NOISE_NAME)
        return self

    @forwarded_after_fork
    @reporting_damage
    def roll_up(self, X: Any, *, accept_changes: bool = False, as_of: AsOf = None) -> pl.DataFrame:
        """What `rollup_` holds, for a new log. Days are counted up to `as_of`, or else to its latest line."""
        return assigned_customers(self, self._new_table(X), accept_changes, as_of)

    @property
    def _has_limits(self) -> bool:
        return self.balance_by is not None or sets_limits(vars(self)) or sets_limits(self.method_params)

    @property
    def _method(self) -> str:
        return settled_method(self.method, bool(self.method_params), self._has_limits)

    @property
    def _labeller(self) -> Labeller:
        method = find_method(self._method)
        if self.prototypes_ is None:
            estimator = self.estimator_
            has_noise = method.has_noise and estimator.n_clusters_ > 0
        else:
            estimator = None
            has_noise = bool(np.isfinite(self.prototypes_.radii).any())
        regions = Regions(self.centres_, self.reaches_, self.numbering_ >= 0, has_noise)
        return Labeller(self.space_, method.takes, estimator, self.prototypes_, regions, thread_count(self.n_jobs))

    def _new_table(self, X: Any) -> Any:
        check_is_fitted(self, "segments_")
        table = _table(X)
        is_unnamed = not hasattr(X, "columns") and are_unnamed(table.columns)
        if is_unnamed and table.width != self.n_features_in_:
            raise ValueError(
                f"X has {table.width} features, but Segmenter is expecting {self.n_features_in_} features as input."
            )
        return table

    def _place(self, X: Any, accept_changes: bool, as_of: AsOf) -> Placement:
        table = self._new_table(X)
        if is_log_for(self, table):
            return place_lines(self, table, accept_changes, as_of)
        preparation = self.space_.preparation
        places = sample_places(table, np.random.default_rng(0))
        if isinstance(table, LongTable):
            table = preparation.settled(table)
            offsets = find_offsets(preparation, preparation.read(table[places]), accept_changes, as_of)
            chunks = all_rows(self.space_, table, offsets)
        else:
            values = preparation.read(table)
            offsets = find_offsets(preparation, values[places], accept_changes, as_of)
            chunks = rows_in_chunks(self.space_, [(table, values - offsets if offsets.any() else values)])
        return self._labeller.label(chunks, table.height)

    @forwarded_after_fork
    @reporting_damage
    def assign(self, X: Any, *, accept_changes: bool = False, as_of: AsOf = None) -> pl.DataFrame:
        """Each row's `cluster`, `cluster_name`, `distance` and `outlier` flag. Columns are matched by name.

        A column that has plainly changed its units or meaning raises a ValueError, unless `accept_changes` is set.
        Dates that have moved on with the calendar are measured from `as_of`, the day on which the table was made. By
        default that is the table's latest date, if it has enough rows to show it.
        """
        if is_dask_frame(X):
            from covey.segments.lazy import assign_lazily

            check_is_fitted(self, "segments_")
            return assign_lazily(self, X, accept_changes=accept_changes, as_of=as_of)
        labels, distances, outliers = self._place(X, accept_changes, as_of)
        return self._assignments(_numbered(labels, self.numbering_), distances, outliers)

    def assigner(
        self, sample: Any, *, accept_changes: bool = False, as_of: AsOf = None
    ) -> Callable[[Any], pl.DataFrame]:
        """A function that does what `assign` does, for the batches of a table of which `sample` is a fair sample.

        Columns are checked for changes once, on the sample: a batch of a sorted table would seem to have changed.
        """
        preparation = self.space_.preparation
        offsets = find_offsets(preparation, preparation.read(self._new_table(sample)), accept_changes, as_of)

        def assign(X: Any) -> pl.DataFrame:
            table = self._new_table(X)
            labels, distances, outliers = self._labeller.label(all_rows(self.space_, table, offsets), table.height)
            return self._assignments(_numbered(labels, self.numbering_), distances, outliers)

        return assign

    @forwarded_after_fork
    @reporting_damage
    def predict(self, X: Any, *, accept_changes: bool = False, as_of: AsOf = None) -> np.ndarray:
        """Each row's segment. See `assign`. For a Dask frame, both give lazy columns."""
        if is_dask_frame(X):
            return self.assign(X, accept_changes=accept_changes, as_of=as_of)["cluster"]  # type: ignore[return-value]
        return _numbered(self._place(X, accept_changes, as_of).labels, self.numbering_)

    @forwarded_after_fork
    @reporting_damage
    def prepare(self, X: Any) -> np.ndarray:
        """The rows in the space in which they are clustered, with no missing value."""
        table = self._new_table(X)
        return np.concatenate([rows.features for rows in all_rows(self.space_, table)])

    def use_encoder(self, embed: str | PathLike[str]) -> Self:
        """Take the fitted sentence encoder from this folder, or download it from the hub. Another one is refused."""
        check_is_fitted(self, "segments_")
        self.space_ = replace(self.space_, vocabulary=with_encoder(self.space_.vocabulary, embed))
        return self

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
    def spellings_(self) -> dict[str, Spelling]:
        return self.space_.preparation.spellings | (self.recipe_.spellings if self.recipe_ else {})

    @property
    def profiles_(self) -> pl.DataFrame:
        require_polars()
        return profile_table(self.segments_)

    def _repr_html_(self) -> str | None:
        """A notebook shows the report's cards. They are drawn a layer above this one."""
        if get_config()["display"] != "diagram":
            return None
        show = resolve_name("covey.report.page:render_cards") if hasattr(self, "segments_") else estimator_html_repr
        return show(self)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        html = self._repr_html_()
        return {"text/plain": repr(self)} | ({"text/html": html} if html else {})

    def _check_contents(self) -> None:
        check_preparation("space_", self.space_.preparation)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _numbering(labels: np.ndarray, is_segment: np.ndarray, earlier: tuple[np.ndarray, int] | None) -> np.ndarray:
    """The segment for each of the method's labels, or -1. `earlier` holds a previous model's labels and next number."""
    n_labels = len(is_segment)
    numbers = number_by_size(labels, n_labels) if earlier is None else number_as_before(labels, n_labels, *earlier)
    return np.where(is_segment, numbers, -1)


def _numbered(labels: np.ndarray, numbering: np.ndarray) -> np.ndarray:
    return np.append(numbering, -1).astype(labels.dtype)[labels]


def _table(X: Any) -> Table:
    table = as_frame(X)
    if 0 in table.shape:
        raise ValueError(f"The table is empty: it has {table.height} rows and {table.width} columns.")
    return table
