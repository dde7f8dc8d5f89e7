"""A dense layer: `input · weightᵀ + bias`."""
