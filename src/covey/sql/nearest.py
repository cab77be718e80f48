"""Each row's segment: that of the nearest centre or prototype, or -1 if the row lies outside its radius."""

from typing import NamedTuple

import numpy as np

from covey.sql.dialects import chained, combination, first_of, literal
from covey.sql.steps import KEY, Steps

LABEL = "cluster"


class Targets(NamedTuple):
    matrix: np.ndarray
    """Takes a row's features to the space in which the points lie."""
    points: np.ndarray
    segments: np.ndarray
    radii: np.ndarray

    def narrowed(self) -> "Targets":
        """Which point is nearest depends only on the directions that the points span."""
        if np.isfinite(self.radii).any() or len(self.points) >= self.points.shape[1]:
            return self
        basis = np.linalg.qr(self.points.T).Q
        return self._replace(matrix=self.matrix @ basis, points=self.points @ basis)


def label_rows(steps: Steps, features: list[str], targets: Targets) -> None:
    """Add the steps after which each key has its label."""
    targets = targets.narrowed()
    has_noise = np.isfinite(targets.radii).any()
    places = [steps.let(steps.dialect.as_double(combination(factors, features))) for factors in targets.matrix.T]
    # A row's own square is the same for every point, so only a radius needs it.
    size = [steps.let(chained("+", (f"{place} * {place}" for place in places)))] * bool(has_noise)
    steps.settle("places", places + size)
    rows = steps.last
    points = steps.add("points", _points(steps, targets))
    squared = chained("+", [*size, "point_size", *(f"{place} * p{count}" for count, place in enumerate(places))])
    segment = first_of([("squared <= reach", "segment")], "-1") if has_noise else "segment"
    segment = f"CAST({segment} AS INTEGER)"
    if steps.dialect.goes_by_rows:
        nearest = f"SELECT segment, reach, {squared} AS squared FROM {points} ORDER BY 3, 1 LIMIT 1"
        body = steps.select([KEY, f"(SELECT {segment} FROM ({nearest}) AS nearest) AS {LABEL}"], rows)
    else:
        pairs = f"(SELECT {KEY}, segment, reach, {squared} AS squared FROM {rows} CROSS JOIN {points}) AS pairs"
        body = steps.select([KEY, f"MIN_BY({segment}, squared) AS {LABEL}"], f"{pairs}\nGROUP BY {KEY}")
    steps.add("labels", body)


def _points(steps: Steps, targets: Targets) -> str:
    names = ["segment", "reach", "point_size", *(f"p{count}" for count in range(targets.points.shape[1]))]
    sizes = np.square(targets.points).sum(axis=1)
    table = np.column_stack([targets.segments, np.minimum(targets.radii, 1e9) ** 2, sizes, -2 * targets.points])
    table[np.abs(table) < 1e-12] = 0  # PostgreSQL refuses a product that underflows.
    rows = ",\n".join(f"({', '.join(map(literal, row))})" for row in table.tolist())
    typed_names = ", ".join(f"{name} {steps.dialect.double}" for name in names)
    source = steps.dialect.rows.format(rows=rows, names=", ".join(names), typed_names=typed_names)
    return steps.select([f"{steps.dialect.as_double(name)} AS {name}" for name in names], source)
