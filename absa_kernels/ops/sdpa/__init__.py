"""Attention in tiles, with penalties carried through them, in memory linear in the length."""
