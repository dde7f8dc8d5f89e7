"""What a back end says about itself."""

from typing import NamedTuple


class Status(NamedTuple):
    built: bool
    available: bool
    reason: str | None = None  # why it is not available


class Broken(Status):
    """The status of a back end that is installed and ought to run here, but does not."""


class BackendError(RuntimeError):
    """A back end's runtime failed, as opposed to declining a call."""
