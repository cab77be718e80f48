"""What the page says, before it is laid out."""

from typing import Any, Literal, NamedTuple

import numpy as np

from covey.evaluation.choosing import KChoice
from covey.plot.evidence import candidates_of
from covey.plot.findings import N_OUTLIERS_SHOWN, Findings
from covey.plot.profiles import telling_columns
from covey.report.exhibit import Table, shown_rows
from covey.segments.explanation import Segment
from covey.segments.profiles import Profile
from covey.segments.wording import show_column, show_number

N_TYPICAL_COLUMNS = 6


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
    model, candidates = findings.model, candidates_of(choice or findings.model)
    if findings.is_raw and findings.method.count_parameter is None:
        return Verdict("unjudged", f"The method found {counted(k, 'segment')} by itself.", [])
    if not findings.is_raw:
        is_clear, text = model.choice_.is_clear, model.choice_.verdict
    elif not candidates:
        is_clear, text = False, "The number of segments comes from the settings; no test was made for natural groups."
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
        own, usual = profile.shown, profile.shown_overall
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
    if kind != "number" or not quartiles[0] < quartiles[2]:
        return ""
    return f"{show_number(quartiles[0])} to {show_number(quartiles[2])}"


def traits_of(segment: Segment) -> list[tuple[str, Profile | None]]:
    """Each trait with the profile behind it. A text's top term has none."""
    profiles = {profile.trait: profile for profile in segment.profiles}
    return [(trait, profiles.get(trait)) for trait in segment.traits]


def typical_rows(findings: Findings) -> dict[int, Table]:
    """For each segment, a line for each column that tells most about it, and a cell in it for each typical row."""
    telling = telling_columns(findings) if findings.segments else []
    tables = {}
    for segment in findings.segments:
        rows = segment.typical_rows
        names = [profile.column for _, profile in traits_of(segment) if profile]
        names += [segment.profiles[place].column for place in telling[:N_TYPICAL_COLUMNS]]
        names = [name for name in dict.fromkeys(names) if rows and name in rows[0].cells][:N_TYPICAL_COLUMNS]
        lines = [[show_column(name), *(row.cells[name] for row in rows)] for name in names]
        tables[segment.number] = Table(["", *(f"row {row.row + 1:,}" for row in rows)], lines)
    return tables


def outliers_of(findings: Findings) -> Table:
    """The farthest outliers, with the reason."""
    farthest = findings.outliers[:N_OUTLIERS_SHOWN]
    if not len(farthest):
        return Table([], [])
    extremes: list[list[str]] = [[] for _ in farthest]
    for scale, values in zip(findings.preparation.scales, findings.read(farthest).numbers.T, strict=True):
        for row in np.flatnonzero(scale.scores(values)[1]):
            value = show_number(values[row], scale.is_date) if np.isfinite(values[row]) else "infinite"
            extremes[row].append(f"{scale.name} is {value}")
    cells, rows = shown_rows(findings, farthest), []
    for label, own, (number, *rest) in zip(findings.labels[farthest], extremes, cells.rows, strict=True):
        reason = "; ".join(own[:2]) or ("few rows are near it" if label < 0 else "unlike the rest of its segment")
        rows.append([number, "none" if label < 0 else label, reason, *rest])
    return Table(["row", "segment", "why it stands out", *cells.headings[1:]], rows)
