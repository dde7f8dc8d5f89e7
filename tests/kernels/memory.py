def extent(tensor):
    """The number of elements from a tensor's first to its last, whatever its strides."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return tensor.numel() and 1 + sum((size - 1) * stride for size, stride in steps)
