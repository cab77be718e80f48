"""Numbers, durations and dates in text."""
