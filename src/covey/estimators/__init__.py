"""Thin scikit-learn classes: check the input, call a driver, set the attributes."""
