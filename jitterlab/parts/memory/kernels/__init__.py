"""The compiled side of detailed memory. Nothing here imports a config, so changing one recompiles nothing."""
