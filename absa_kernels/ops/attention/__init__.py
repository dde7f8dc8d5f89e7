"""Masked additive and dot attention, with a penalty fused in."""
