"""K-medoids: the rows whose summed distance to the rest is least, under any metric."""
