"""Drivers for the methods that describe each cluster by a centre."""
