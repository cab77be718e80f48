"""What the centre models share: their base estimator and the search driver."""
