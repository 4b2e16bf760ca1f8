"""Jitter units: hardware that estimates how much time each thread has lost.

The design is that of Chandran, Kallurkar, Gupta and Sarangi (IEEE TPDS, 2014).
"""
