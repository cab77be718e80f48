"""The report's maps, for a table that has places beside other columns."""

import numpy as np

from covey.plot.findings import Findings
from covey.plot.places import map_points
from covey.plot.scatter import View, draw_map
from covey.report.exhibits import Exhibit
from covey.tables.columns.aggregates import GROUP_ROWS

MAX_MAPS = 3


def place_exhibits(findings: Findings) -> list[Exhibit]:
    preparation = findings.preparation
    if preparation.only_place:  # The main picture is its map.
        return []
    exhibits = []
    for pair in preparation.places[:MAX_MAPS]:
        points = map_points(findings, pair)
        if np.count_nonzero(np.isfinite(points[:, 0])) < GROUP_ROWS:
            continue
        north, east = (preparation.names[place] for place in pair)
        text = (
            f"The rows by {north} and {east}, to scale. Each dot is the middle of about {GROUP_ROWS} rows of a segment."
        )
        text += "" if preparation.weights[pair[0]] else " The places were not used to group them."
        exhibits.append(Exhibit("Where they are", text, draw_map(findings, View.of_map(points), shows_rows=False)))
    return exhibits
