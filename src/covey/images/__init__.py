"""Clustering the pixels of a picture."""
