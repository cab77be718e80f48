"""Metrics, and the distances between rows under them."""
