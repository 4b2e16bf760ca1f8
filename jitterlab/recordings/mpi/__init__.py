"""Recorded message-passing programs: their calls, steps and work, and the grid of their ranks."""
