"""Metrics, detailed scores and significance."""
