"""The runs of a comparison, their ranking, and the test of whether they differ."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.stats import kruskal

from covey.forks import require_polars

SAME_COST = 1e-9
SIGNIFICANCE = 0.05


class Run(NamedTuple):
    """One entry with one seed. The three arrays describe each fall of the best cost, and the last is the result."""

    costs: np.ndarray
    at_seconds: np.ndarray
    at_evaluations: np.ndarray
    seconds: float
    evaluations: int
    n_clusters: int | None
    noise: float = 0.0  # the share of rows that it left in no cluster

    @property
    def cost(self) -> float:
        return float(self.costs[-1])

    @property
    def reached(self) -> int:
        """The first fall that gave the final cost, but for rounding."""
        return int(np.isclose(self.costs, self.cost, SAME_COST, 0).argmax())


def _tied(costs: np.ndarray) -> np.ndarray:
    """Make costs that differ only by rounding equal, so that a test of ranks finds nothing in their last digits."""
    ordered = np.sort(costs)
    firsts = ordered[np.r_[True, ~np.isclose(ordered[1:], ordered[:-1], SAME_COST, 0)]]
    return firsts[np.searchsorted(firsts, costs, "right") - 1]


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found. Print it for the ranking, or draw it with `covey.plot.convergence`.

    Attributes
    ----------
    table : polars.DataFrame
        A row for each entry, the best first: its min, median and max cost, how many runs reached the lowest cost seen,
        and the medians of its clusters, of its share of noise, and of the evaluations and seconds that a run took, to
        its own best and in all.
    runs : polars.DataFrame
        A row for each run.
    statistic, p_value : float
        The Kruskal-Wallis test of whether all entries' costs come from one distribution.
    histories : dict of str to list of Run
    cost_name, budget : str
        What was measured, and what each run could spend.
    """

    histories: dict[str, list[Run]]
    cost_name: str
    budget: str

    @cached_property
    def runs(self) -> pl.DataFrame:
        rows = [
            {
                "method": name,
                "run": number,
                "cost": run.cost,
                "clusters": run.n_clusters,
                "noise": run.noise,
                "evaluations_to_best": int(run.at_evaluations[run.reached]),
                "evaluations": run.evaluations,
                "seconds_to_best": float(run.at_seconds[run.reached]),
                "seconds": run.seconds,
            }
            for name, runs in self.histories.items()
            for number, run in enumerate(runs)
        ]
        return pl.DataFrame(rows)

    @cached_property
    def _tied_runs(self) -> pl.DataFrame:
        require_polars()
        return self.runs.with_columns(cost=_tied(self.runs["cost"].to_numpy()))

    @cached_property
    def table(self) -> pl.DataFrame:
        require_polars()
        cost = pl.col("cost")
        rows = self._tied_runs.with_columns(is_best=cost == cost.min()).group_by("method", maintain_order=True)
        table = rows.agg(
            cost.min().alias("min"),
            cost.median().alias("median"),
            cost.max().alias("max"),
            pl.col("is_best").sum().alias("runs_at_best"),
            pl.col("clusters", "noise", "evaluations_to_best", "evaluations", "seconds_to_best", "seconds").median(),
        )
        return table.sort("median", -pl.col("runs_at_best").cast(int), "max", "seconds_to_best", maintain_order=True)

    @cached_property
    def _test(self) -> tuple[float, float]:
        costs = self._tied_runs["cost"].to_numpy().reshape(len(self.histories), -1)
        if len(costs) < 2 or costs.min() == costs.max():
            return 0.0, 1.0
        statistic, p_value = kruskal(*costs)
        return float(statistic), float(p_value)

    @property
    def statistic(self) -> float:
        return self._test[0]

    @property
    def p_value(self) -> float:
        return self._test[1]

    @property
    def heading(self) -> str:
        n_runs = self.runs.height // len(self.histories)
        return f"{n_runs} run{'s' * (n_runs > 1)} each, with {self.budget} a run. The cost is {self.cost_name}."

    @property
    def verdict(self) -> str:
        if len(self.histories) < 2 or self.runs.height == len(self.histories):
            return "A test of the difference needs at least two entries, with two runs each."
        if self._tied_runs["cost"].n_unique() == 1:
            return "Every run reached the same cost, so the ranking is by the time to reach it."
        finding = "the costs differ" if self.p_value < SIGNIFICANCE else "these runs show no difference in cost"
        return f"Kruskal-Wallis H = {self.statistic:.3g}, p = {self.p_value:.2g}: {finding} at the 5% level."

    def summary(self) -> dict[str, Any]:
        """The findings as plain values, for JSON."""
        test = {"statistic": self.statistic, "p_value": self.p_value}
        about = {"cost": self.cost_name, "budget": self.budget, "verdict": self.verdict, "kruskal_wallis": test}
        return about | {"ranking": self.table.to_dicts()}

    def shown(self) -> list[list[str]]:
        """The ranking as text, under a row of headings."""
        has_noise = bool((self.table["noise"] > 0).any())
        rows = [
            [
                row["method"],
                "" if row["clusters"] is None else f"{row['clusters']:g}",
                *[f"{row['noise']:.1%}"] * has_noise,
                *(f"{row[name]:.7g}" for name in ("min", "median", "max")),
                str(row["runs_at_best"]),
                f"{row['evaluations_to_best']:,.0f}",
                *(f"{1000 * row[name]:,.1f}" for name in ("seconds_to_best", "seconds")),
            ]
            for row in self.table.iter_rows(named=True)
        ]
        figures = "min", "median", "max", "runs at best", "evaluations to best", "ms to best", "ms"
        return [["method", "k", *["noise"] * has_noise, *figures], *rows]

    def __repr__(self) -> str:
        rows = self.shown()
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
        return "\n".join([self.heading, *lines, self.verdict])
