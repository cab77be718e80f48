"""What the page says, before it is laid out."""

from typing import Any, Literal, NamedTuple

import numpy as np

from covey.evaluation.choosing import KChoice
from covey.plot.evidence import candidates_of
from covey.plot.findings import Findings
from covey.plot.profiles import telling_columns
from covey.report.exhibits import Table
from covey.segments.explanation import Segment
from covey.segments.profiles import Profile
from covey.tables.encoders import ENCODERS, NumberEncoder
from covey.tables.names import show_column

N_TYPICAL_COLUMNS = 6
N_REASONS = 10
MAX_OUTLIERS_READ = 5000


class Verdict(NamedTuple):
    kind: Literal["natural", "continuum", "unjudged"]
    text: str
    candidates: list[dict[str, Any]]


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def percent(share: float) -> str:
    """Never 0% for some, nor 100% for most."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def verdict_on(findings: Findings, k: int, choice: KChoice | None) -> Verdict:
    """Whether the `k` segments are natural groups. `choice` is the evidence for a bare estimator, if it has none."""
    model = findings.model
    candidates = candidates_of(choice or findings.model)
    has_own_count = findings.method.finds_count and getattr(model, "n_clusters", 0) is None
    if findings.is_raw and (has_own_count or findings.method.count_parameter is None):
        return Verdict("unjudged", f"The method found {counted(k, 'segment')} by itself.", [])
    if not findings.is_raw:
        is_clear = model.choice_.is_clear
        text = model.choice_.verdict
    elif not candidates:
        is_clear = False
        text = "The number of segments comes from the settings; no test was made for natural groups."
    elif is_clear := candidates[0]["clear"]:
        text = f"The rows form natural groups, and {counted(k, 'segment')} fit them best."
    elif k == 1:
        text = f"The rows show no clear gaps, so they stay together. The best cut has {candidates[0]['k']} segments."
    else:
        text = f"The rows show no clear gaps, so these {k} segments divide a continuum: they are not natural groups."
    if k == 1 or not (is_clear or candidates):
        return Verdict("unjudged", text, candidates)
    return Verdict("natural" if is_clear else "continuum", text, candidates)


def comparison(profile: Profile) -> str:
    """A trait's figures, beside those of all rows."""
    if profile.kind != "category":
        own = profile.shown
        usual = profile.shown_overall
        if own == usual:  # The difference is in the spread.
            own = middle_half(profile.quartiles, profile.kind) or own
            usual = middle_half(profile.overall_quartiles, profile.kind) or usual
        return f"typically {own}, against {usual} overall"
    top = np.argmax(profile.shares)
    return f"{percent(profile.shares[top])} of them, against {percent(profile.overall_shares[top])} overall"


def overall(profile: Profile) -> str:
    if profile.kind != "category":
        return profile.shown_overall
    top = np.argmax(profile.overall_shares)
    return f"{profile.levels[top]} ({profile.overall_shares[top]:.0%})"


def middle_half(quartiles: tuple[float, ...], kind: str) -> str:
    if kind in ("category", "date", "ordinal") or not quartiles[0] < quartiles[2]:
        return ""
    encoder = next(each("") for each in ENCODERS if issubclass(each, NumberEncoder) and each.kind == kind)
    return f"{encoder.show(quartiles[0])} to {encoder.show(quartiles[2])}"


def traits_of(segment: Segment) -> list[tuple[str, Profile | None]]:
    """Each trait with the profile behind it. A text's top term has none."""
    profiles = {profile.trait: profile for profile in segment.profiles}
    return [(trait, profiles.get(trait)) for trait in segment.traits]


def typical_values(findings: Findings) -> dict[int, Table]:
    """For each segment, its median or commonest value in the columns that tell most about it."""
    telling = telling_columns(findings) if findings.segments else []
    tables = {}
    for segment in findings.segments:
        profiles = [profile for _, profile in traits_of(segment) if profile]
        profiles += [segment.profiles[place] for place in telling[:N_TYPICAL_COLUMNS]]
        shown = list({each.column: each for each in profiles if each.shown != "missing"}.values())[:N_TYPICAL_COLUMNS]
        lines = [[show_column(each.column), each.shown, overall(each)] for each in shown]
        tables[segment.number] = Table(["", "here", "all rows"], lines)
    return tables


def outliers_of(findings: Findings) -> Table:
    """Why rows stand out, and how many do so for each reason. Of very many, a sample is counted."""
    rows = findings.outliers
    if len(rows) > MAX_OUTLIERS_READ:
        rows = np.random.default_rng(0).choice(rows, MAX_OUTLIERS_READ, replace=False)
    if not len(rows):
        return Table([], [])
    counts = {}
    is_explained = np.zeros(len(rows), bool)
    values = findings.read(rows)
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
    return Table(["why they stand out", "rows"], lines)
