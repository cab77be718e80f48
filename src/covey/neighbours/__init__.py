"""Exact neighbours: the kd-tree, searches on it, and the minimum spanning tree."""
