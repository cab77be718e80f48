"""What the page says, before it is laid out."""

from typing import Any, Literal, NamedTuple

import numpy as np

from covey.auto.contest import Candidate
from covey.auto.wording import ONLY_A_CUT, origin
from covey.evaluation.choosing import KChoice
from covey.methods import METHODS
from covey.plot.evidence import candidates_of
from covey.plot.findings import Findings
from covey.report.exhibits import Table

N_REASONS = 10
MAX_OUTLIERS_READ = 5000


class Verdict(NamedTuple):
    kind: Literal["natural", "continuum", "unjudged"]
    text: str
    candidates: list[dict[str, Any]]
    considered: tuple[Candidate, ...] = ()
    """The answers of all methods, if the method was chosen."""

    @property
    def headline(self) -> str:
        """Without the names of methods, which mean nothing to most readers."""
        if not self.considered:
            return self.text
        return self.text.replace(f" {origin(self.considered)}", "").replace(f" {origin(self.considered, False)}", "")

    @property
    def answers(self) -> list[Candidate]:
        """The chosen one and then the best first, but none that would read the same as an earlier one."""
        ranked = [*self.considered[:1], *sorted(self.considered[1:], key=lambda each: -each.score)]
        firsts: dict[tuple[str, str, int], Candidate] = {}
        for each in ranked:
            firsts.setdefault((each.method, each.space, each.k), each)
        return list(firsts.values())


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def verdict_on(findings: Findings, k: int, choice: KChoice | None) -> Verdict:
    """Whether the `k` segments are natural groups. `choice` is the evidence for a bare estimator, if it has none."""
    model = findings.model
    candidates = candidates_of(choice or findings.model)
    considered = ()
    if findings.is_raw and findings.method is METHODS["auto"]:
        kind = "natural" if model.is_clear_ else "continuum" if k > 1 else "unjudged"
        return Verdict(kind, model.verdict_, [], model.candidates_)  # type: ignore[arg-type]
    has_own_count = findings.method.finds_count and getattr(model, "n_clusters", 0) is None
    if findings.is_raw and (has_own_count or findings.method.count_parameter is None):
        return Verdict("unjudged", f"The method found {counted(k, 'segment')} by itself.", [])
    if not findings.is_raw:
        is_clear = model.choice_.is_clear
        text = model.choice_.verdict
        considered = model.choice_.candidates
    elif not candidates:
        is_clear = False
        text = "The number of segments comes from the settings; no test was made for natural groups."
    elif is_clear := candidates[0]["clear"]:
        text = f"The rows form natural groups, and {counted(k, 'segment')} fit them best."
    elif k == 1:
        text = f"The rows show no clear gaps, so they stay together. The best cut has {candidates[0]['k']} segments."
    else:
        text = f"No clear gaps part these {k} segments, so they divide a continuum: {ONLY_A_CUT}."
    if k == 1 or not (is_clear or candidates):
        return Verdict("unjudged", text, candidates, considered)
    return Verdict("natural" if is_clear else "continuum", text, candidates, considered)


def outliers_of(findings: Findings, noun: str = "row") -> Table:
    """Why rows stand out, and how many do so for each reason. Of very many, a sample is counted."""
    rows = findings.outliers
    if len(rows) > MAX_OUTLIERS_READ:
        rows = np.random.default_rng(0).choice(rows, MAX_OUTLIERS_READ, replace=False)
    if not len(rows):
        return Table([], [])
    counts = {}
    values = findings.read(rows)
    is_explained = findings.preparation.are_blank(values) & (not findings.is_raw)
    counts["they are nearly blank"] = np.count_nonzero(is_explained)
    for place, encoder in findings.preparation.numbers.items():
        is_extreme = encoder.are_extreme(values[:, place])
        is_explained |= is_extreme
        n_above = np.count_nonzero(values[is_extreme, place] > encoder.usual[1])
        counts[f"{encoder.name} is {encoder.extremes[1]} the rest"] = n_above
        counts[f"{encoder.name} is {encoder.extremes[0]} the rest"] = np.count_nonzero(is_extreme) - n_above
    is_noise = findings.labels[rows] < 0
    counts["few rows are near them"] = np.count_nonzero(~is_explained & is_noise)
    counts["they are unlike the rest of their segment"] = np.count_nonzero(~is_explained & ~is_noise)
    commonest = sorted((each for each in counts.items() if each[1]), key=lambda each: -each[1])[:N_REASONS]
    scaling = len(findings.outliers) / len(rows)
    lines = [[reason, f"{'about ' * (scaling > 1)}{count * scaling:,.0f}"] for reason, count in commonest]
    return Table(["why they stand out", f"{noun}s"], lines)
