"""A fitted Segmenter as plain values, for summary.json."""

import math
from typing import TYPE_CHECKING, Any

from covey.segments.profiles import Profile
from covey.tables.encoders.date import show_day

if TYPE_CHECKING:
    from covey.segments.segmenter import Segmenter


def summarise(model: "Segmenter") -> dict[str, Any]:
    evidence = model.choice_.evidence
    return {
        "n_clusters": model.n_clusters_,
        "sizes": [segment.size for segment in model.segments_],
        "clear": model.choice_.is_clear,
        "verdict": model.choice_.verdict,
        "n_fitted_rows": len(model.fitted_rows_),
        "n_outliers": int(model.outliers_.sum()),
        "segments": [
            {
                "cluster": segment.number,
                "name": segment.name,
                "size": segment.size,
                "share": segment.share,
                "stability": segment.stability,
                "traits": list(segment.traits),
                "rule": {name: getattr(segment.rule, name) for name in ("text", "precision", "recall", "accuracy")},
                "profile": {profile.column: _profile(profile) for profile in segment.profiles},
                "typical_rows": [{"row": typical.row} for typical in segment.typical_rows],
            }
            for segment in model.segments_
        ],
        "columns": [column._asdict() for column in model.columns_],
        "candidates": [] if evidence is None else evidence.candidates,
    }


def _profile(profile: Profile) -> dict[str, Any]:
    if profile.kind == "category":
        return {"shares": dict(zip(profile.levels, profile.shares, strict=True))}
    values = [
        None if math.isnan(value) else show_day(value) if profile.kind == "date" else value
        for value in profile.quartiles
    ]
    return dict(zip(("lower_quartile", "median", "upper_quartile"), values, strict=True))
