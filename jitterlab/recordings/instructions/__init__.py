"""The instructions that a program's threads executed."""
