"""Dropout on the CPU, with a lookup of rows in the same pass."""
