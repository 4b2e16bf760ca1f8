"""NUMA nodes."""
