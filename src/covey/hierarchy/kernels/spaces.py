"""The steps that merging asks of a space, whichever way that holds its clusters."""

from covey.hierarchy.kernels.boxes import Boxes, merge_in_boxes, nearest_in_boxes
from covey.hierarchy.kernels.columns import Columns, merge_in_columns, nearest_in_columns
from covey.hierarchy.kernels.row_cache import RowCache, get_row, merge_rows, nearest_in_row, release_row
from covey.hierarchy.kernels.shortlists import Shortlists, merge_lists, nearest_on_list
from covey.jit.compiler import by_type

Space = RowCache | Shortlists | Boxes | Columns

nearest = by_type(
    {RowCache: nearest_in_row, Shortlists: nearest_on_list, Boxes: nearest_in_boxes, Columns: nearest_in_columns},
    inline=True,
)
"""A cluster's nearest and its cost, if that is under a limit."""

merge = by_type(
    {RowCache: merge_rows, Shortlists: merge_lists, Boxes: merge_in_boxes, Columns: merge_in_columns}, inline=True
)

is_at_hand = by_type(
    {RowCache: get_row} | dict.fromkeys((Shortlists, Boxes, Columns), lambda space, forest, a: True), inline=True
)

release = by_type({RowCache: release_row, Columns: lambda space, forest, a: None}, inline=True)
"""Say that a cluster will not be needed for a while."""
