"""Searches that know nothing of the model they improve."""
