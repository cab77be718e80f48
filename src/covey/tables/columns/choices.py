"""The two ways in which surveys export "tick all that apply": a column for each box, or the ticked ones in one cell."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from covey.tables.cells.numbers import MISSING_WORDS
from covey.tables.columns.levels import Level, answer_of, common_levels, count_levels, impersonal_levels

SEPARATORS = ";|\n,"
MIN_SHARE_OF_LISTS = 0.05
MIN_COVERAGE = 0.85
"""The share of the ticks that must be of common options. The rest may be written in."""
MAX_LISTS = 5000
_TICKS = {"x", "✓", "✔", "☑", "✅", "on"}


class Options(NamedTuple):
    separator: str
    levels: list[Level]


def tick_boxes(table: pl.DataFrame) -> set[str]:
    """Among columns of one value, those in which a blank means "no".

    Their value is a tick or is in their name, or their neighbours in name are blank in other rows.
    """
    keys = {cells.name: levels[0].key for cells in table if cells.has_nulls() and (levels := count_levels(cells))}
    keys = {name: key for name, key in keys.items() if answer_of(key) != "no" and key not in MISSING_WORDS}
    boxes = set()
    patterns: dict[str, set[bytes]] = {}
    for name, key in keys.items():
        is_in_name = re.search(rf"(?<![^\W_]){re.escape(key)}(?![^\W_])", " ".join(name.lower().split()))
        if key in _TICKS or answer_of(key) or is_in_name:
            boxes.add(name)
        patterns.setdefault(_question(name), set()).add(table[name].is_null().to_numpy().tobytes())
    return boxes | {name for name in keys if len(patterns[_question(name)]) > 1}


def _question(name: str) -> str:
    """What the boxes of one question share: Q5 in Q5_1 and Q5_2. Boxes without a header share "column"."""
    return re.split(r"[\W_]+", name.lower())[0]


def find_options(cells: pl.Series) -> Options | None:
    """The options, if the cells list several of the same few. None of them is personal."""
    counts = cells.value_counts(name="n rows").sort("n rows", cells.name, descending=[True, False]).head(MAX_LISTS)
    texts, sizes = counts
    for separator in SEPARATORS:
        if np.average(texts.str.contains(separator, literal=True), weights=sizes) < MIN_SHARE_OF_LISTS:
            continue
        # An option may have examples in brackets, with commas between them.
        lists = texts.str.extract_all(rf"(?:\([^()]*\)|[^{separator}])+")
        ticks = lists.gather(sizes.to_frame().select(pl.int_range(pl.len()).repeat_by(sizes).explode()).to_series())
        levels = count_levels(ticks.explode().str.strip_chars().alias(cells.name))
        common = common_levels(levels, len(ticks))
        is_covered = sum(each.size for each in common) >= MIN_COVERAGE * sum(each.size for each in levels)
        if is_covered and len(texts) > len(common) > 1 and _change_places(lists):
            shown = [level for level in impersonal_levels(cells.name, common) if level in common]
            return Options(separator, shown) if 2 * len(shown) > len(common) else None
    return None


def _change_places(lists: pl.Series) -> bool:
    """Whether options come both first and later. The parts of "Leeds, England" and "red, large" keep their places."""
    firsts = Counter[str]()
    laters = Counter[str]()
    for parts in lists.to_list():
        firsts.update(part.strip() for part in parts[:1])
        laters.update(part.strip() for part in parts[1:])
    return 2 * sum(count for part, count in laters.items() if part in firsts) > laters.total()
