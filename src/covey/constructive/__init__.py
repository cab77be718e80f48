"""Threshold, maximin, farthest-pair and FOREL clustering."""
