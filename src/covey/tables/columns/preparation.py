"""From a table to a matrix in which distance means difference. Fitted on a sample, applied a chunk at a time."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from covey.tables.cells.spellings import NO_SPELLINGS, Spelling, infer_spellings, parse_columns, unreadable_rows
from covey.tables.columns.aggregates import GROUP_ROWS
from covey.tables.columns.covariance import Symmetric, estimate_missing, precision_of
from covey.tables.columns.relevance import Relevance
from covey.tables.columns.roles import CATEGORY_ROLES, ENCODED_ROLES, NUMBER_ROLES, Column
from covey.tables.encoders import Encoder, LatitudeEncoder, NumberEncoder, PlaceEncoder
from covey.tables.encoders.fitting import fit_encoders
from covey.tables.encoders.place import are_unknown
from covey.tables.frames import certain_spellings, shuffled_rows
from covey.tables.io.long_table import LongTable
from covey.tables.names import find_columns, match_columns
from covey.tables.parallel import map_columns

MAX_FEATURES = 8192
"""A number is one feature, and a category has one for each common level."""
JUDGING_ROWS = 10_000
JUDGING_CELLS = 10_000_000
CHUNK_CELLS = 500_000
ASKED = "weighted as you asked"
BLANK_SHARE = 0.4
"""A row is nearly blank if it has under this share of the values that the average row has."""
FEW_GAPS = 3
"""In a narrow table, a row that has a value must also lack more than this."""
MIN_SKIPPING = 0.1
"""If this share of the rows are nearly blank, they are a group: those whom a questionnaire sent past its questions."""


def row_chunks(n_rows: int, n_features: int) -> list[slice]:
    """Stretches of the rows whose features stay in the cache."""
    step = max(CHUNK_CELLS // n_features, 250)
    return [slice(start, start + step) for start in range(0, n_rows, step)]


class Regression(NamedTuple):
    """A column's unweighted features, beside their regression on the other columns."""

    actual: np.ndarray
    expected: np.ndarray
    variances: np.ndarray
    """Of each feature's error in the fitted table."""
    misfits: np.ndarray
    """Each row's squared Mahalanobis distance in the other columns."""


@dataclass(frozen=True)
class Preparation:
    """What is done to each column.

    `read` turns rows into values, a column for each encoder, and `encode` turns any chunk of values into features.
    """

    columns: tuple[Column, ...]
    """Every column of the table, in its order."""
    encoders: tuple[Encoder, ...]
    weights: np.ndarray
    """One for each encoder."""
    precision: Symmetric
    """The inverse covariance of the unweighted features, from which missing numbers are estimated."""
    mixing: Symmetric | None = None
    """A symmetric matrix that the weighted features pass through last, to make clear segments round."""
    spellings: dict[str, Spelling] = field(default_factory=dict)
    """How the columns that came as text were read. A new table may be too short to show that."""
    unitless: tuple[str, ...] = ()
    """The days, counts and shares of a roll-up. However they move, their meaning cannot have changed."""

    @cached_property
    def names(self) -> list[str]:
        return [encoder.name for encoder in self.encoders]

    @cached_property
    def sources(self) -> list[str]:
        """The column that each encoder reads. The options of a multi-select column share one."""
        return [encoder.source for encoder in self.encoders]

    @cached_property
    def missing_shares(self) -> np.ndarray:
        shares = {column.name: column.missing_share for column in self.columns}
        return np.array([shares[source] for source in self.sources])

    @cached_property
    def is_asked(self) -> np.ndarray:
        """For each encoder, whether the user gave its weight."""
        asked = {column.name for column in self.columns if column.treatment.endswith(ASKED)}
        return np.array([source in asked for source in self.sources], bool)

    @cached_property
    def parsed(self) -> list[NumberEncoder]:
        """The encoders that take their column's text as numbers or dates."""
        return [encoder for encoder in self.numbers.values() if encoder.is_parsed]

    @cached_property
    def numbers(self) -> dict[int, NumberEncoder]:
        """The encoders whose values lie on a line, by their places."""
        return {place: each for place, each in enumerate(self.encoders) if isinstance(each, NumberEncoder)}

    @cached_property
    def places(self) -> list[tuple[int, int]]:
        """Where each latitude is among the encoders, and where its longitude is."""
        latitudes = {place: each for place, each in self.numbers.items() if isinstance(each, LatitudeEncoder)}
        return [(place, self.names.index(encoder.partner)) for place, encoder in latitudes.items()]

    @cached_property
    def is_in_kilometres(self) -> bool:
        """Whether only places count. Their features must then not be stretched."""
        return bool(self.weights.any()) and all(
            isinstance(each, PlaceEncoder) for each in compress(self.encoders, self.weights)
        )

    @property
    def only_place(self) -> tuple[int, int] | None:
        """The one of the `places` that counts, if nothing else does."""
        counted = set(np.flatnonzero(self.weights).tolist())
        return next((pair for pair in self.places if set(pair) == counted), None)

    @cached_property
    def is_number(self) -> np.ndarray:
        return np.isin(np.arange(len(self.encoders)), list(self.numbers))

    @cached_property
    def owners(self) -> np.ndarray:
        """For each feature, the place of its encoder."""
        widths = np.array([len(encoder.feature_names) for encoder in self.encoders], int)
        return np.repeat(np.arange(len(widths)), widths * (self.weights > 0))

    @property
    def feature_names(self) -> list[str]:
        return [name for encoder in compress(self.encoders, self.weights) for name in encoder.feature_names]

    def read(self, table: pl.DataFrame) -> np.ndarray:
        """Find the columns by name and parse them. One that has no weight may be absent."""
        find_columns(compress(self.sources, self.weights), table.columns)
        blank = pl.repeat(None, table.height, dtype=pl.String, eager=True)
        matches = zip(self.sources, match_columns(self.sources, table.columns), strict=True)
        found = {name: (blank if match is None else table[match]).alias(name) for name, match in matches}
        cells = pl.DataFrame([found[encoder.name] for encoder in self.parsed])
        spellings = infer_spellings(cells, force=True, learned=self.spellings)
        for encoder in self.parsed:
            if encoder.name in spellings and spellings[encoder.name].doubt:
                spellings[encoder.name] = _by_size(encoder, cells[encoder.name], spellings[encoder.name])
        found |= parse_columns(cells, spellings).to_dict()
        values = np.empty((table.height, len(self.encoders)), order="F")

        def fill(place: int) -> None:
            values[:, place] = self.encoders[place].read(found[self.sources[place]])

        map_columns(fill, range(len(self.encoders)), table.height)
        for north, east in self.places:
            is_unknown = are_unknown(values[:, north], values[:, east])
            values[is_unknown, north] = values[is_unknown, east] = np.nan
        return values

    def settled(self, table: LongTable, names: Mapping[str, str] | None = None) -> LongTable:
        """The table with one spelling for each column that `read` takes as numbers, whatever a piece holds.

        `names` says what the table's columns will be called by then.
        """
        names = names or {name: name for name in table.columns}
        numbers = match_columns([encoder.name for encoder in self.parsed], list(names.values()))
        return table.with_numbers(name for name, own in names.items() if own in numbers)

    def encode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows' features, and which rows are outliers: they have an extreme value, or are nearly blank."""
        features = self._centred(values)
        estimate_missing(features, self.precision)
        features *= self.weights[self.owners]
        is_outlier = self.are_extreme(values) | self.are_blank(values)
        return features if self.mixing is None else features @ self.mixing, is_outlier

    def are_extreme(self, values: np.ndarray, counted_only: bool = False) -> np.ndarray:
        is_extreme = np.zeros(len(values), bool)
        for place, encoder in self.numbers.items():
            if self.weights[place] or not counted_only:
                is_extreme |= encoder.are_extreme(values[:, place])
        return is_extreme

    def are_blank(self, values: np.ndarray) -> np.ndarray:
        """Whether each row has hardly any of the values that count. An empty tick box is no sign either way."""
        counted = np.flatnonzero(self.weights).tolist()
        places = list({self.sources[place]: place for place in counted if self.encoders[place].has_gaps}.values())
        n_present = np.zeros(len(values), np.int32)
        for place in places:
            n_present += ~np.isnan(values[:, place])
        usual = np.sum(1 - self.missing_shares[places])
        return n_present < min(BLANK_SHARE * usual, max(usual - FEW_GAPS, 1))

    def are_skipping(self, sample: np.ndarray) -> np.ndarray:
        """The nearly blank rows, if they are many. Left out of the fit, they would swamp the nearest segment."""
        is_blank = self.are_blank(sample)
        return is_blank & (is_blank.sum() >= max(MIN_SKIPPING * len(sample), 4 * GROUP_ROWS))

    def scores(self, values: np.ndarray) -> np.ndarray:
        """The values with each number as its standard score."""
        scores = values.copy(order="F")
        for place, encoder in self.numbers.items():
            scores[:, place] = encoder.encode(values[:, place])[:, 0]
        return scores

    def reweighted(self, judged: Mapping[str, Relevance], values: np.ndarray) -> Self:
        """The same preparation with new weights for some columns. `values` are sample rows, but no outliers."""
        judged = self._paired(judged)
        pairs = zip(self.names, self.weights, strict=True)
        weights = np.array([judged[name].weight if name in judged else weight for name, weight in pairs])
        # A column is described by the weightiest of its encoders.
        leading = {self.sources[place]: self.encoders[place] for place in np.argsort(weights, kind="stable")}
        described = {source: (each, judged[each.name]) for source, each in leading.items() if each.name in judged}
        columns = tuple(
            _described(each, *described[each.name]) if each.name in described else each for each in self.columns
        )
        changed = replace(self, columns=columns, weights=weights, mixing=None)
        encoders = [
            each.in_unit(changed.is_in_kilometres) if isinstance(each, PlaceEncoder) else each for each in self.encoders
        ]
        changed = replace(changed, encoders=tuple(encoders))
        return replace(changed, precision=precision_of(changed._centred(values)))

    def _paired(self, judged: Mapping[str, Relevance]) -> dict[str, Relevance]:
        """A place's two columns have one weight: the user's, or else the greater."""
        paired = dict(judged)
        for pair in self.places:
            if verdicts := [judged[self.names[place]] for place in pair if self.names[place] in judged]:
                verdict = max(verdicts, key=lambda each: (each.reason == ASKED, each.weight))
                paired |= {self.names[place]: verdict for place in pair}
        return paired

    def _features(self, values: np.ndarray, place: int) -> np.ndarray:
        encoder = self.encoders[place]
        if isinstance(encoder, PlaceEncoder):
            return encoder.project(*next(values[:, pair].T for pair in self.places if place in pair))
        return encoder.encode(values[:, place])

    def _centred(self, values: np.ndarray) -> np.ndarray:
        blocks = [self._features(values, place) for place in np.flatnonzero(self.weights).tolist()]
        return np.concatenate([values[:, :0], *blocks], axis=1, out=np.empty((len(values), len(self.owners))))

    def regress(self, values: np.ndarray, place: int) -> Regression:
        """What the other columns suggest for one."""
        features = self._centred(values)
        own = np.flatnonzero(self.owners == place)
        actual = features[:, own]
        features[:, own] = np.nan
        estimate_missing(features, self.precision)
        block = (np.eye(len(own), len(self.owners), own[0]) @ self.precision)[:, own]
        misfits = np.einsum("ij,ij->i", features @ self.precision, features)
        return Regression(actual, features[:, own], np.linalg.inv(block).diagonal(), misfits)


def _described(column: Column, encoder: Encoder, relevance: Relevance) -> Column:
    is_used = relevance.weight > 0
    steps = ["left out"] * (not is_used) + encoder.treatment(is_used)
    steps += ["gaps estimated"] * bool(is_used and column.missing_share)
    treatment = ", ".join(steps) + (f"; {relevance.reason}" if relevance.reason else "")
    return column._replace(weight=relevance.weight, treatment=treatment)


def _by_size(encoder: NumberEncoder, cells: pl.Series, doubtful: Spelling) -> Spelling:
    """Whether 2.234 is about two or about two thousand shows in the column's usual values."""
    low, _, high = np.abs(encoder.usual)
    fitting = []
    for spelling in (doubtful._replace(decimal=mark, doubt="") for mark in ".,"):
        sizes = spelling.parse(cells).abs().drop_nulls()
        if len(sizes) > 0.9 * cells.count() and sizes.is_between(min(low, high) / 10, max(low, high) * 10).all():
            fitting.append(spelling)
    if len(fitting) != 1 or not encoder.has_true_zero:
        raise ValueError(doubtful.doubt)
    return fitting[0]


def fit_preparation(
    sample: pl.DataFrame,
    columns: list[Column],
    weights: Mapping[str, float] | None = None,
    spellings: Mapping[str, Spelling] = NO_SPELLINGS,
) -> Preparation:
    """Learn each column's scale or levels, and its weight.

    `columns` come from `infer_roles`. `weights` are the user's, and the rest are 1.
    `spellings` are those by which the sample has been read. The order of rows and columns makes no difference.
    """
    draft, parsed = _draft(sample, columns, spellings)
    values = draft.read(parsed)
    missing = dict(zip(draft.sources, np.isnan(values).mean(axis=0).tolist(), strict=True))
    described = tuple(each._replace(missing_share=missing.get(each.name, each.missing_share)) for each in columns)
    draft = replace(draft, columns=described)
    judged = dict.fromkeys(draft.names, Relevance(1.0, ""))
    for name, weight in zip(find_columns(weights or {}, sample.columns), (weights or {}).values(), strict=True):
        if name not in draft.sources:
            raise ValueError(f"Column {name!r} cannot have a weight, because it is not a number or a category.")
        if isinstance(weight, str) or not 0 <= weight < np.inf:
            raise ValueError(f"The weight of column {name!r} must be a number from 0 up, not {weight!r}.")
        asked = Relevance(float(weight), ASKED)
        judged |= {encoder.name: asked for encoder in draft.encoders if encoder.source == name}
    unusable = Relevance(0.0, "no value is common and impersonal")
    judged |= {encoder.name: unusable for encoder in draft.encoders if not encoder.feature_names}
    draft = replace(draft, weights=np.array([judged[name].weight for name in draft.names]))
    is_outlier = draft.are_extreme(values, counted_only=True) | draft.are_blank(values)
    rows = shuffled_rows(values[:, draft.weights > 0], np.random.default_rng(0))
    rows = rows[~is_outlier[rows]] if is_outlier.mean() < 0.5 else rows
    rows = rows[: min(JUDGING_ROWS, JUDGING_CELLS // max(len(draft.owners), 1))]
    return draft.reweighted(judged, values[rows])


def _draft(
    sample: pl.DataFrame, columns: list[Column], spellings: Mapping[str, Spelling]
) -> tuple[Preparation, pl.DataFrame]:
    """A preparation that has only its encoders, and the sample with its numbers parsed."""
    used = [column for column in columns if column.role in ENCODED_ROLES]
    used.sort(key=lambda column: (column.role in CATEGORY_ROLES, column.name.lower()))
    cells = pl.DataFrame([sample[column.name] for column in used if column.role in NUMBER_ROLES])
    own = certain_spellings(cells, force=True)
    parsed = parse_columns(cells, own)
    for name, rows in unreadable_rows(cells, parsed).items():
        if parsed[name].count():
            lost = f"{len(rows):,} of {cells.height:,} rows"
            warnings.warn(f"Column {name!r} has no number in {lost}; they count as missing.", stacklevel=2)
    sample = sample.with_columns(parsed)
    spellings = {name: spelling for name, spelling in {**spellings, **own}.items() if not spelling.doubt}

    encoders = []
    n_features = 0
    for encoder in fit_encoders(sample, used, spellings):
        encoders.append(encoder)
        if (n_features := n_features + len(encoder.feature_names)) > MAX_FEATURES:
            raise ValueError(
                f"The table makes over {MAX_FEATURES:,} features, one for each number and for each common value of a "
                "category; leave out some columns."
            )
    draft = Preparation(
        columns=tuple(columns),
        encoders=tuple(encoders),
        weights=np.ones(len(encoders)),
        precision=np.empty((0, 0)),
        spellings={column.name: spellings[column.name] for column in used if column.name in spellings},
    )
    return draft, sample
