"""The segments and their profiles as tables, for a workbook."""

import polars as pl

from covey.segments.explanation import Segment, profile_table


def segment_sheets(segments: tuple[Segment, ...]) -> dict[str, pl.DataFrame]:
    """By their names. Each has a row for each segment."""
    rules = [segment.rule if segment.rule.conditions else None for segment in segments]
    overview = {
        "cluster": [segment.number for segment in segments],
        "cluster_name": [segment.name for segment in segments],
        "size": [segment.size for segment in segments],
        "share": [segment.share for segment in segments],
        "stability": [segment.stability for segment in segments],
        "traits": ["; ".join(segment.traits) or None for segment in segments],
        "rule": [rule and rule.text for rule in rules],
        "rule_recall": [rule and rule.recall for rule in rules],
        "rule_precision": [rule and rule.precision for rule in rules],
    }
    table = pl.DataFrame(overview).with_columns(pl.col(pl.Float64).fill_nan(None).round(3))
    return {"segments": table, "profiles": profile_table(segments)}
