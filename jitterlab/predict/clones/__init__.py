"""Reduce a recording of instructions to a clone."""
