"""Checking the limits on sizes, and counting loads in whole units, so that no sum is ever rounded."""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from covey.constrained.records import Limits
from covey.core import validation as check

BALANCE_TOLERANCE = 0.01  # of the mean load, when rows differ in load and so cannot be shared out exactly
_DECIMALS = (0, 2, 4, 6)
_ROUNDING = 1e-12
_EXACT_BITS = 52
_MAX_LOAD = 1e280


class RulesNotMet(ValueError):
    """The rules contradict each other, or the search found no labels that keep them."""


class Sizes(NamedTuple):
    """The loads and the limits, in whole units. All are zero if there are no limits."""

    loads: np.ndarray
    limits: Limits
    unit: float = 1.0
    noun: str = "rows"

    @property
    def bounds(self) -> np.ndarray:
        """Each cluster's least and greatest size, in the user's units."""
        lower, upper = self.limits
        return np.c_[lower, np.where(upper < self.loads.sum(), upper, np.inf)] * self.unit

    def describe(self, units: float) -> str:
        amount = f"{units * self.unit:,.12g}"
        return f"{amount} row{'' if units == 1 else 's'}" if self.noun == "rows" else f"a load of {amount}"


def _in_whole_units(loads: np.ndarray, k: int) -> tuple[np.ndarray, float]:
    """Loads with a few decimals, such as money, are kept exactly. Others are rounded in about the 14th digit."""
    if ((loads == loads.max()) | (loads == 0)).all():
        return (loads > 0).astype(np.float64), float(loads.max())
    most = 2.0 ** (_EXACT_BITS - k.bit_length())
    total = float(loads.sum())
    for scale in (10**decimals for decimals in _DECIMALS if total * 10**decimals < most):
        whole = np.rint(loads * scale)
        if (np.abs(whole - loads * scale) <= 1e-15 * whole).all():
            common = int(np.gcd.reduce(whole.astype(np.int64)))
            return whole / common, common / scale
    return np.rint(loads / total * most), total / most


def _per_cluster(name: str, value: Any, k: int, default: float) -> np.ndarray:
    if value is None:
        return np.full(k, default)
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and float(value) >= 0:
        return np.full(k, float(value))
    values = np.asarray(value)
    if values.dtype.kind not in "fiu" or values.ndim != 1 or not (values >= 0).all():
        raise ValueError(f"{name} must be None, a number of 0 or more, or one for each cluster, got {value!r}.")
    if len(values) != k:
        raise ValueError(f"{name} has {len(values)} limits, but n_clusters={k}. Give one number, or one for each.")
    return values.astype(np.float64)


def _tolerance(balanced: Any, is_even: bool) -> float | None:
    if isinstance(balanced, bool | np.bool_):
        return (0.0 if is_even else BALANCE_TOLERANCE) if balanced else None
    return check.check_between("balanced, unless it is True or False,", balanced, 0, 1)


def check_sizes(size_min: Any, size_max: Any, balanced: Any, k: int, loads: np.ndarray | None, n_rows: int) -> Sizes:
    """Refuse limits that the total load cannot meet."""
    least = _per_cluster("size_min", size_min, k, 0.0)
    most = _per_cluster("size_max", size_max, k, math.inf)
    if _tolerance(balanced, True) is None and not least.any() and most.min() == math.inf:
        return Sizes(np.zeros(n_rows), Limits(np.zeros(k), np.zeros(k)))
    for name, limit in ("size_min", least), ("size_max", most):
        for share in limit[(limit > 0) & (limit < 1) & (loads is None)][:1]:
            raise ValueError(
                f"{name}={share:g} is less than one row. For that share, give {math.ceil(share * n_rows)}."
            )
    if (least > most).any():
        at = int((least > most).argmax())
        where = "" if np.ndim(size_min) == np.ndim(size_max) == 0 else f" for cluster {at}"
        raise RulesNotMet(f"size_min={least[at]:,.12g} is above size_max={most[at]:,.12g}{where}.")
    if loads is not None and loads.max() > _MAX_LOAD:
        raise ValueError(f"Row {loads.argmax()} has a load of {loads.max():.3g}. Sums overflow above {_MAX_LOAD:.0e}.")
    units, unit = (np.ones(n_rows), 1.0) if loads is None else _in_whole_units(loads, k)
    total = float(units.sum())
    with np.errstate(over="ignore"):
        limits = Limits(np.ceil(least / unit * (1 - _ROUNDING)), np.floor(most / unit * (1 + _ROUNDING)))
    sizes = Sizes(units, limits, unit, "rows" if loads is None else "load")
    _check_room(sizes, total)
    lower = limits.lower
    upper = np.minimum(limits.upper, total)
    if (tolerance := _tolerance(balanced, units.max() == 1)) is not None:
        mean = total / k
        lower = np.maximum(lower, min(math.ceil(mean * (1 - tolerance) * (1 - _ROUNDING)), math.floor(mean)))
        upper = np.minimum(upper, max(math.floor(mean * (1 + tolerance) * (1 + _ROUNDING)), math.ceil(mean)))
        if (lower > upper).any() or not lower.sum() <= total <= upper.sum():
            raise RulesNotMet(
                f"balanced gives each cluster about {sizes.describe(round(mean))}, which size_min or size_max forbids."
            )
    return sizes._replace(limits=Limits(lower, upper))


def allowed_counts(size_min: Any, size_max: Any, loads: np.ndarray | None, n_rows: int) -> range:
    """The numbers of clusters that can keep limits which all share. `check_sizes` may still refuse them."""
    (least,), (most,) = _per_cluster("size_min", size_min, 1, 0.0), _per_cluster("size_max", size_max, 1, math.inf)
    total = n_rows if loads is None else loads.sum()
    if loads is None:
        least, most = np.ceil(least), np.floor(most)
    for spare in BALANCE_TOLERANCE * (loads is not None), -_ROUNDING:  # uneven loads never fit exactly
        fewest = max(math.ceil(min(total * (1 + spare) / most, n_rows)), 1) if most else 1
        greatest = math.floor(min(total / (1 + spare) / least, n_rows)) if least else n_rows
        if fewest <= greatest:
            break
    if fewest > greatest >= 1 and least <= most:
        raise RulesNotMet(
            f"No number of clusters fits size_min and size_max: {greatest:,} can hold {greatest * most:,.12g} at most, "
            f"{greatest + 1:,} need {(greatest + 1) * least:,.12g} at least, and the total is {total:,.12g}."
        )
    return range(fewest, max(fewest, greatest) + 1)


def _check_room(sizes: Sizes, total: float) -> None:
    lower, upper = sizes.limits
    k = len(lower)
    clusters = f"{k} cluster{'s' * (k > 1)}"
    have = f"but there {'are' if sizes.noun == 'rows' else 'is'} {sizes.describe(total)}"
    if lower.sum() > total:
        raise RulesNotMet(
            f"size_min asks for {sizes.describe(lower.sum())} in {clusters}, {have}. "
            f"Lower it to {math.floor(total / k) * sizes.unit:,.12g} or less, or use fewer clusters."
        )
    if upper.sum() < total:
        raise RulesNotMet(
            f"size_max leaves room for {sizes.describe(upper.sum())} in {clusters}, {have}. "
            f"Raise it to {math.ceil(total / k) * sizes.unit:,.12g} or more, or use more clusters."
        )
    if (is_shut := upper < np.maximum(lower, 1)).any():
        raise RulesNotMet(
            f"No sizes fit size_min and size_max for cluster {is_shut.argmax()}: "
            f"they go in steps of {sizes.describe(1)}."
        )
