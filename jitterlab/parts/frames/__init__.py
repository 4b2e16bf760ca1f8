"""Frames that a program marks, and their deadlines."""
