"""Defaults that the command line shows before it has imported anything slow."""

BAUD = 3_000_000
STRANGER_RATE = 0.003
