"""Penalties on attention weights, alone or fused into attention."""
