"""The smooth activations of transformers: GELU in both forms, and SiLU."""
