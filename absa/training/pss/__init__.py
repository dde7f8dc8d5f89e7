"""Progressive self-supervised attention learning (Tang et al. 2019)."""
