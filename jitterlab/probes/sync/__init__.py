"""Record the synchronisation calls of a real program."""
