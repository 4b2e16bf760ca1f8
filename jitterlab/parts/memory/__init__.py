"""The memory system: caches, TLBs and coherence, reference by reference or by curves."""
