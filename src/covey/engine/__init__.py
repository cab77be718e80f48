"""One pass over the rows, wherever they live."""
