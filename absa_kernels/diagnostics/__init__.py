"""Checks and times the ops on this machine."""
