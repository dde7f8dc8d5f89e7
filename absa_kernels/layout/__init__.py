"""Lengths, masks, and the padded and ragged layouts."""
