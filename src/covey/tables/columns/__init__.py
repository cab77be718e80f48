"""Each column's role and encoding."""
