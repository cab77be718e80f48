"""The trees' kernels. `merging` has the merge loops, which run on `scan`, `boxes`, `shortlists` or `row_cache`."""
