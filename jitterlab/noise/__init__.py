"""The noise sources of a simulation, and their timeline."""
