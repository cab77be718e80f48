"""Centres under a cost of the user's own."""
