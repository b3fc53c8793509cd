"""Every failure that tunery reports on purpose. Messages are one line and name the cause."""


class Error(Exception):
    """Base of all of tunery's failures."""


class InvalidProblem(Error, ValueError):
    """A descriptor is malformed or describes an impossible computation."""


class Unsupported(InvalidProblem):
    """A descriptor is well formed, but tunery has no kernel for it."""


class InvalidConfig(Error, ValueError):
    """A config does not suit this solver, problem or target."""


class InvalidTensor(Error, ValueError):
    """A kernel was given a missing, unknown or mismatched array."""
