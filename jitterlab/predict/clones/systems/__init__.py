"""The clone of a whole system, which is an excerpt of its recording."""
