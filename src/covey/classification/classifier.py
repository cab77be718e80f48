"""The TableClassifier estimator."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted, column_or_1d

from covey.core import validation as check
from covey.core.base import CheckedEstimator, all_or_nothing, check_preparation, reporting_damage
from covey.core.sampling import uniform_rows
from covey.forks import forwarded_after_fork
from covey.network.estimator import NetworkClassifier
from covey.tables.cells.numbers import is_missing
from covey.tables.cells.spellings import NO_SPELLINGS, Spelling, apply_spellings, infer_spellings
from covey.tables.columns.changes import AsOf, find_offsets
from covey.tables.columns.levels import answer_of, count_levels, is_yes_no, level_keys
from covey.tables.columns.preparation import Preparation, fit_preparation, row_chunks
from covey.tables.columns.roles import (
    FEW_LEVELS,
    Column,
    GivenRole,
    Names,
    given_roles,
    infer_roles,
    without_addressed_columns,
)
from covey.tables.frames import SAMPLE_ROWS, as_frame, shuffled_rows
from covey.tables.names import find_columns
from covey.tables.parallel import map_ahead

MAX_CLASSES = 1000


class TableClassifier(ClassifierMixin, CheckedEstimator):
    """A `NetworkClassifier` behind `Segmenter`'s preparation, so that it learns from a table as it comes.

    It uses every number, date and category, and leaves out identifiers and free text.

    Parameters
    ----------
    network : NetworkClassifier or None, default=None
        The network's settings. Its `random_state` and `n_jobs` are replaced by those below.
    ignore, categorical, numeric : list of column names, a name, "all" or None, default=None
        Override the inferred roles.
    random_state : int, Generator, RandomState or None, default=0
    n_jobs : int or None, default=None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    columns_ : tuple of Column
        Each column's role with the reason, and what was done to it.
    network_ : NetworkClassifier
        The fitted network, with its error curves. Its classes are places in `classes_`.
    target_ : str or None
        The column that was learned, if `y` named one.

    Examples
    --------
    >>> import covey
    >>> from covey.tables.example import example_table
    >>> covey.TableClassifier().fit(example_table(), "plan").classes_.tolist()
    ['basic', 'plus', 'premium']
    """

    _fitted_attribute = "network_"

    def __init__(
        self,
        network: NetworkClassifier | None = None,
        *,
        ignore: Names = None,
        categorical: Names = None,
        numeric: Names = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.network = network
        self.ignore = ignore
        self.categorical = categorical
        self.numeric = numeric
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any, *, is_held_out: Any = None, spellings: Mapping[str, Spelling] = NO_SPELLINGS) -> Self:
        """Learn the preparation and the network from the rows that have a class.

        Parameters
        ----------
        X : Polars or pandas frame, dict of columns, or array
        y : str or array-like of shape (n_rows,)
            The name of the column to learn, or each row's class.
        is_held_out : array-like of bool, of shape (n_rows,), optional
            Rows that only fill the network's `test_errors_`. Neither it nor the preparation learns from them.
        spellings : mapping, optional
            For the commands: how they read the file's numbers and dates, so that new files are read alike.
        """
        table = without_addressed_columns(as_frame(X))
        rng = check.random_generator(self.random_state)
        target = find_columns([y], table.columns)[0] if isinstance(y, str) else None
        classes = as_classes(_column(y) if target is None else table[target])
        is_held = np.zeros(table.height, bool) if is_held_out is None else np.asarray(is_held_out, bool)
        if not table.height == len(classes) == len(is_held):
            raise ValueError(f"X has {table.height} rows, but y or is_held_out has another length.")
        names = classes.filter(~is_held).drop_nulls().unique().sort()
        places = classes.replace_strict(names, range(len(names)), default=-1, return_dtype=pl.Int32).to_numpy()
        learned = np.flatnonzero((places >= 0) & ~is_held)
        tested = np.flatnonzero((places >= 0) & is_held)

        sample = learned[uniform_rows(len(learned), SAMPLE_ROWS, rng)]
        preparation = self._preparation(table[sample], target, spellings)
        values = preparation.read(table)
        learned = learned[np.argsort(places[learned], kind="stable")]
        learned = learned[shuffled_rows(values[learned], rng)]
        test = {"X_test": _features(preparation, values[tested]), "y_test": places[tested]} if len(tested) else {}
        network = NetworkClassifier() if self.network is None else clone(self.network)
        network.set_params(random_state=int(rng.integers(2**31)), n_jobs=self.n_jobs)
        self.network_ = network.fit(_features(preparation, values[learned]), places[learned], **test)
        self.preparation_ = preparation
        self.classes_ = names.to_numpy(writable=True)
        self.target_ = target
        self.n_features_in_ = table.width
        self.feature_names_in_ = np.array(table.columns, object)
        return self

    def _preparation(self, sample: pl.DataFrame, target: str | None, spellings: Mapping[str, Spelling]) -> Preparation:
        given = given_roles(sample.columns, ignore=self.ignore, categorical=self.categorical, numeric=self.numeric)
        columns = infer_roles(sample, given if target is None else given | {target: GivenRole("ignored", "the target")})
        preparation = fit_preparation(sample, columns, spellings=spellings)
        if not len(preparation.owners):
            raise ValueError("The table has no usable column to learn from; name one with `numeric` or `categorical`.")
        return preparation

    def _read(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "network_")
        table = as_frame(X)
        if table.is_empty():
            raise ValueError("The table is empty.")
        if not (hasattr(X, "columns") or isinstance(X, dict)) and table.width != self.n_features_in_:
            name = type(self).__name__
            d = self.n_features_in_
            raise ValueError(f"X has {table.width} features, but {name} is expecting {d} features as input.")
        return self.preparation_.read(table)

    def _read_new(self, X: Any, accept_changes: bool, as_of: AsOf) -> np.ndarray:
        values = self._read(X)
        n_rows = len(values)
        sample = values[np.random.default_rng(0).choice(n_rows, min(n_rows, SAMPLE_ROWS), replace=False)]
        return values - find_offsets(self.preparation_, sample, accept_changes, as_of)

    def _judge(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each chunk of rows, their probabilities and which are outliers."""
        for features, is_outlier in _encoded(self.preparation_, values):
            yield self.network_.predict_proba(features), is_outlier

    @forwarded_after_fork
    @reporting_damage
    def predict_proba(self, X: Any, *, accept_changes: bool = False, as_of: AsOf = None) -> np.ndarray:
        """Each row's probability of each class, in the order of `classes_`. See `assign`."""
        return np.concatenate([chances for chances, _ in self._judge(self._read_new(X, accept_changes, as_of))])

    @forwarded_after_fork
    @reporting_damage
    def predict(self, X: Any, *, accept_changes: bool = False, as_of: AsOf = None) -> np.ndarray:
        """Each row's most probable class. See `assign`."""
        chunks = self._judge(self._read_new(X, accept_changes, as_of))
        places = np.concatenate([chances.argmax(axis=1) for chances, _ in chunks])
        return self.classes_[places]

    @forwarded_after_fork
    @reporting_damage
    def assign(self, X: Any, *, accept_changes: bool = False, as_of: AsOf = None) -> pl.DataFrame:
        """Each row's `predicted` class, its `probability`, and an `outlier` flag for an extreme value or an empty row.

        Columns are matched by name. `accept_changes` and `as_of` are as in `Segmenter.assign`.
        """
        return self._assignments(self._read_new(X, accept_changes, as_of))

    def assigner(
        self, sample: Any, *, accept_changes: bool = False, as_of: AsOf = None
    ) -> Callable[[Any], pl.DataFrame]:
        """A function that does what `assign` does, for the batches of a table of which `sample` is a fair sample."""
        offsets = find_offsets(self.preparation_, self._read(sample), accept_changes, as_of)
        return lambda X: self._assignments(self._read(X) - offsets)

    def _assignments(self, values: np.ndarray) -> pl.DataFrame:
        parts = [(each.argmax(axis=1), each.max(axis=1), flags) for each, flags in self._judge(values)]
        places, chances, flags = map(np.concatenate, zip(*parts, strict=True))
        predicted = pl.Series(self.classes_.tolist()).gather(places)
        return pl.DataFrame({"predicted": predicted, "probability": chances.round(3), "outlier": flags})

    @property
    def spellings_(self) -> dict[str, Spelling]:
        return self.preparation_.spellings

    @property
    def columns_(self) -> tuple[Column, ...]:
        return self.preparation_.columns

    def _check_contents(self) -> None:
        check_preparation("preparation_", self.preparation_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _column(y: Any) -> pl.Series:
    if y is None:
        raise ValueError("TableClassifier requires y to be passed, but the target y is None.")
    if not hasattr(y, "to_frame"):
        y = column_or_1d(y, warn=True)[:, None]
    return as_frame(y).to_series().alias("y")


def _encoded(preparation: Preparation, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    return map_ahead(lambda rows: preparation.encode(values[rows]), row_chunks(len(values), len(preparation.owners)))


def _features(preparation: Preparation, values: np.ndarray) -> np.ndarray:
    return np.concatenate([features.astype(np.float32) for features, _ in _encoded(preparation, values)])


def as_classes(target: pl.Series) -> pl.Series:
    """Each row's class, null where it has none. Text that differs only in case or spacing takes its commonest form."""
    numbers = target
    if target.dtype.is_float():
        target = target.fill_nan(None)
    elif target.dtype in (pl.String, pl.Categorical, pl.Enum):
        target = _with_one_spelling(target.cast(pl.String))
        frame = target.to_frame("cell")
        numbers = apply_spellings(frame, infer_spellings(frame))[0].to_series()
        if numbers.dtype != pl.String:
            target = target.set(is_missing(target), None)
    elif target.dtype.is_nested() or target.dtype in (pl.Binary, pl.Object):
        raise ValueError(f"Column {target.name!r} holds lists or objects, not classes.")

    n_rows = target.count()
    n_classes = target.drop_nulls().n_unique()
    if n_classes < 2:
        found = "only one class" if n_classes else "no values"
        raise ValueError(f"Column {target.name!r} has {found}; a classifier needs at least two classes.")
    is_measure = numbers.dtype.is_float() and (numbers != numbers.floor()).any()
    if n_classes > (FEW_LEVELS if is_measure else min(MAX_CLASSES, max(n_rows // 3, FEW_LEVELS))):
        raise ValueError(
            f"Column {target.name!r} has {n_classes:,} different values in {n_rows:,} rows, so it is a continuous "
            "measure or an identifier, not a set of classes; group its values first."
        )
    return target


def _with_one_spelling(cells: pl.Series) -> pl.Series:
    levels = count_levels(cells)
    spellings = cells.drop_nulls().unique()
    if is_yes_no(levels):
        commonest = {answer_of(level.key): level.label for level in reversed(levels)}
        levels = [level._replace(label=commonest[answer_of(level.key)]) for level in levels]
    by_key = {level.key: level.label.strip() for level in levels}
    labels = pl.Series([by_key.get(key) for key in level_keys(spellings)], dtype=pl.String)
    return cells.replace_strict(spellings, labels, default=None, return_dtype=pl.String)
