"""Self-organising maps: their grid, their starts, the search for winners, and both kinds of training."""
