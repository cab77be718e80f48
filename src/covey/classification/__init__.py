"""Learning a column of a table from the others."""
