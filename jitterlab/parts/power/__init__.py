"""The cores' energy."""
