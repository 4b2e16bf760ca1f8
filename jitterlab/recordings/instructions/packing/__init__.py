"""A short recording of a system in few bytes, without loss."""
