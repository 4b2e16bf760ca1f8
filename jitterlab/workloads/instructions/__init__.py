"""A recorded program's instructions as references."""
