"""The mechanisms of a machine, one folder each. A folder's `part.py` registers its kinds."""
