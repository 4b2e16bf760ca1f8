"""Voltage and frequency scaling."""
