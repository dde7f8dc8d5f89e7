"""The one exception that blames the input rather than the code."""

# What reading damaged JSON, or JSON of the wrong shape, can raise.
BAD_JSON = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


class InputError(ValueError):
    """A `ValueError` for a file, folder or setting that cannot be used. Its line names the cause.

    Example:
        >>> absa.train("mn", reviews, epochs=0)
        Traceback (most recent call last):
        absa.errors.InputError: epochs must be a whole number above 0, not 0
    """
