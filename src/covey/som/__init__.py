"""Self-organising maps (Kohonen, Self-Organizing Maps, 2001).

`SelfOrganizingMap.fit` lays out a `grid` and calls `training`. A batch epoch asks `rows.MapRows` for each row's winner
(its best matching unit) and for the units' new means, which run `find_winners` and `move_units` in `kernels`. Online
steps run `learn_online`.
"""
