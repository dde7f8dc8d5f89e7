"""The CUDA recurrence, without a GPU.

csrc/cuda is compiled against stand-in headers, and runs on made-up devices with real block, warp,
cluster and grid barriers. Only ptx.cuh is replaced, and its tensor cores follow the layout of
fragments in NVIDIA's PTX manual. CUDA threads take turns on one host thread, except under the
sanitizers. This cannot show the last bits of a GPU's exp and tanh.
"""
