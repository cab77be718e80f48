# Written by tests/docs/stubs.py.

from covey.plot.evidence import certainty as certainty
from covey.plot.evidence import k_evidence as k_evidence
from covey.plot.levels import segment_levels as segment_levels
from covey.plot.profiles import segment_profiles as segment_profiles
from covey.plot.profiles import segment_sizes as segment_sizes
from covey.plot.scatter import segment_map as segment_map
from covey.plot.searches import convergence as convergence
from covey.plot.searches import error_curves as error_curves
from covey.plot.som import component_planes as component_planes
from covey.plot.som import hit_map as hit_map
from covey.plot.som import u_matrix as u_matrix
from covey.plot.trees import condensed_tree as condensed_tree
from covey.plot.trees import dendrogram as dendrogram

__all__: list[str]
