"""The one exception that blames the input rather than the code."""

# What reading damaged JSON, or JSON of the wrong shape, can raise.
BAD_JSON = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


class InputError(ValueError):
    """A file, folder or setting cannot be used. The message is one line and names the cause."""
