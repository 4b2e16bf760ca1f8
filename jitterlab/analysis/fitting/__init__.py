"""Fit families of distributions to the lengths of events."""
