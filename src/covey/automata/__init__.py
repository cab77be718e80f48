"""Clustering by learning automata."""
