"""Puts the fused layers into a model that was written for stock PyTorch."""
