"""The errors for bad arguments.

PyTorch raises RuntimeError for most wrong shapes, dtypes and devices. These are RuntimeErrors too,
so that code which was written for stock layers still catches them.
"""


class ArgumentValueError(ValueError, RuntimeError):
    """An argument has a wrong shape, device or value."""


class ArgumentTypeError(TypeError, RuntimeError):
    """An argument has a wrong type or dtype."""
