"""The ops beside their stock PyTorch peers, for `python -m absa_kernels check` and benchmarks/."""
