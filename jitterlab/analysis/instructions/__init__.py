"""What a recording of instructions says."""
