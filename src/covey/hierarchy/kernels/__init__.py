"""Compiled loops that merge and split clusters."""
