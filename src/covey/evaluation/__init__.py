"""Drivers that judge a clustering, and choose the number of clusters."""
