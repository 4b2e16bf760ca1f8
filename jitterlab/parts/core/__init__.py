"""The out-of-order core that runs recorded instructions."""
