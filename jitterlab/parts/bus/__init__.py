"""The bus and the memory channel."""
