"""What a recorded program's synchronisation says: its jitter, fits and critical path."""
