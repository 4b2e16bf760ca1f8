"""Record the instructions of a real program, through a plugin for QEMU."""
