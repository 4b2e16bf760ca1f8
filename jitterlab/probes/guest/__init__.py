"""`record system`: build a Linux guest, run it under QEMU, and cut its instructions into SuperFunctions."""
