"""Solvers from other packages: entry points of the group `tunery.solvers`, and the modules in `$TUNERY_PLUGINS`."""

import functools
import importlib
import importlib.metadata
import os

from tunery.native import registry
from tunery.native.solver import Solver
from tunery.primitives.errors import Error
from tunery.primitives.wire.fields import one_line

GROUP = "tunery.solvers"


class BrokenPlugin(Error):
    """A plug-in cannot be loaded."""


def load_plugins() -> None:
    """Loads all that work, and then raises BrokenPlugin for the others."""
    faults = [*_load_entry_points(), *_load_modules()]
    if faults:
        raise BrokenPlugin("; ".join(faults))


@functools.cache
def _load_entry_points() -> list[str]:
    faults = []
    for entry in sorted(importlib.metadata.entry_points(group=GROUP), key=lambda entry: (entry.name, entry.value)):
        try:
            _register(entry.load())
        except Exception as error:  # another package's code may raise anything
            package = entry.dist.name if entry.dist else entry.module
            faults.append(
                f"cannot load the solver {entry.name} = {entry.value} ({_cause(error)}): "
                f"repair or uninstall the package {package}"
            )
    return faults


def _register(offered: object) -> None:
    solver = offered() if isinstance(offered, type) and issubclass(offered, Solver) else offered
    if not isinstance(solver, Solver):
        raise Error("it is not a subclass of tunery.native.solver.Solver")
    holder = registry.all_solvers().get(getattr(solver, "id", ""))
    if holder and type(holder) is not type(solver):
        raise Error(f"its id {solver.id!r} is taken by {type(holder).__module__}.{type(holder).__name__}")
    registry.register(solver)


def _load_modules() -> list[str]:
    faults = []
    for module in os.environ.get("TUNERY_PLUGINS", "").replace(",", " ").split():
        try:
            importlib.import_module(module)
        except Exception as error:
            faults.append(f"cannot import {module!r}, which TUNERY_PLUGINS names: {_cause(error)}")
    return faults


def _cause(error: Exception) -> str:
    return one_line(str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}", 300)
