"""Analytic memory: miss-ratio curves and occupancy in place of references, for runs of many simulated seconds."""

from jitterlab.parts.memory.analytic.memory import AnalyticMemory

__all__ = ["AnalyticMemory"]
