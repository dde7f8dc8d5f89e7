"""`Recurrent`: a small compiler from a cell in PyTorch to a fused recurrence.

docs/architecture.md says how the files fit together.
"""
