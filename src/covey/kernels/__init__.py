"""Compiled loops over ranges of rows. They check nothing: callers validate first."""
