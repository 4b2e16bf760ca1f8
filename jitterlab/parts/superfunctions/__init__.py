"""SuperFunctions as the OS runs them, and five schedulers that give cores to kinds of code."""
