"""Run a design's trials, store them, and resume."""
