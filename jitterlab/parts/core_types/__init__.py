"""Cores of different sizes on one chip."""
