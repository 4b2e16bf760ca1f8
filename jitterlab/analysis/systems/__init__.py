"""What a recording of a whole system says."""
