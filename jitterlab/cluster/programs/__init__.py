"""Recorded programs, GOAL schedules and tables of step times, on the ranks that they have or on more."""
