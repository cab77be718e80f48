"""Fuzzy c-means (Bezdek, 1981): every row belongs to every cluster, to a degree."""
