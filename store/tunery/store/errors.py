"""How the store fails."""

from tunery.primitives.errors import Error


class StoreUnavailable(Error):
    """The database cannot be reached or read. Trying again may help."""


class StoreDamaged(StoreUnavailable):
    """What is on the database's disk is not what was written there. Trying again does not help."""


class StoreFull(Error):
    """The database's disk has no room. What was stored before is intact."""


class NotFound(Error, LookupError):
    """There is no such job, worker, token or hardware class."""


class Conflict(Error):
    """The request is well formed, but what is stored does not allow it."""


class OverQuota(Error):
    """A token has too many tasks waiting."""
