"""K-prototypes and k-modes."""
