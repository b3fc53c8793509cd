"""What can go wrong between a program and its server."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tunery.primitives.errors import Error

if TYPE_CHECKING:
    from tunery.client.status import Task


class Unavailable(Error, ConnectionError):
    """The server cannot be reached, or does not answer in time."""


class Refused(Error):
    """The server turned a request down. `code` is the gRPC status, such as "PERMISSION_DENIED"."""

    def __init__(self, message: str, code: str = "UNKNOWN") -> None:
        super().__init__(message)
        self.code = code


class Timeout(Error, TimeoutError):
    """A job did not end in the time given. It goes on."""


class TuningFailed(Error):
    """A job ended without a winner for every problem. `tasks` has the answers and the reasons."""

    def __init__(self, message: str, tasks: Sequence["Task"] = ()) -> None:
        super().__init__(message)
        self.tasks = tasks


class InvalidBundle(Error, ValueError):
    """A file is not a bundle that this version can read."""


class ServiceWarning(UserWarning):
    """The program goes on, but with worse answers or a longer wait than it should have."""
