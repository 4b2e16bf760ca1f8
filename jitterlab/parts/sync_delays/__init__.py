"""A log of the delays that synchronisation calls bore."""
