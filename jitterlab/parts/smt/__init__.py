"""Simultaneous multithreading."""
