"""From version 1 of the model file to today's, on its JSON. tests/storage/version_1 holds a file for each case."""

from collections.abc import Callable
from typing import Any

Node = dict[str, Any]
"""A record or an estimator, as docs/model-file.md specifies it."""


def from_version_1(value: Any) -> Any:
    """The innermost values are converted first."""
    if isinstance(value, list):
        return [from_version_1(item) for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: from_version_1(item) for key, item in value.items()}
    if value.get("type") in ("record", "estimator") and (convert := _CONVERSIONS.get(value.get("class", ""))):
        convert(value)
    return value


def _scale(record: Node) -> None:
    record["class"] = "DateEncoder" if record["fields"].pop("is_date") else "NumberEncoder"


def _levels(record: Node) -> None:
    record["class"] = "YesNoEncoder" if record["fields"].pop("is_yes_no") else "CategoryEncoder"


def _preparation(record: Node) -> None:
    fields = record["fields"]
    numbers, categories, shares = (fields.pop(name)["items"] for name in ("scales", "levels", "shares"))
    for category, own in zip(categories, shares, strict=True):
        category["fields"]["shares"] = own
    del fields["blocks"]  # Only the fit read them.
    fields["encoders"] = {"type": "tuple", "items": numbers + categories}


def _grid(record: Node) -> None:
    if "cell_size" in record["fields"]:
        record["class"] = "CellGrid"


def _fitted_metric(record: Node) -> None:
    record["class"] = "Metric"
    record["fields"] |= record["fields"].pop("metric")["fields"]


def _ruler(record: Node) -> None:
    old = record["fields"]
    name = "hamming" if old["name"] == "matching" else old["name"]
    is_boolean = name in ("dice", "russellrao")  # SciPy takes the other boolean metrics' rows as 0 and 1 anyway
    fields = {"name": name, "params": old["settings"], "is_boolean": is_boolean, "is_sparse": old["is_sparse"]}
    record.update(old["gower"] or {"class": "Metric", "fields": fields})


def _metric_holder(estimator: Node) -> None:
    attributes = estimator["attributes"]
    precomputed = {"type": "record", "class": "Metric", "fields": {"name": "precomputed"}}
    for name in attributes.keys() & {"_metric", "metric_", "_ruler"}:
        attributes["_metric"] = attributes.pop(name) or precomputed


_CONVERSIONS: dict[str, Callable[[Node], None]] = {
    **dict.fromkeys(("AgglomerativeClustering", "DivisiveClustering", "DBSCAN", "HDBSCAN", "KMedoids"), _metric_holder),
    "FittedMetric": _fitted_metric,
    "Grid": _grid,
    "Levels": _levels,
    "Preparation": _preparation,
    "Ruler": _ruler,
    "Scale": _scale,
}
"""By the name of a record or an estimator in version 1. Each changes its node in place."""
