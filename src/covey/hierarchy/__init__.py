"""Trees of clusters: building them from the rows up or from the whole down, and cutting them."""
