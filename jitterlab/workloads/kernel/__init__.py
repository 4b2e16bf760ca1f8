"""The kernel's own code, from a recording of a whole system."""
