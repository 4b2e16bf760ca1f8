"""Real programs of Splash-3 and PARSEC, as clones."""
