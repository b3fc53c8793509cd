"""Solvers from outside tunery: each module named in `$TUNERY_PLUGINS` calls `tunery.native.registry.register`."""

import importlib
import os

from tunery.primitives.errors import Error


def load_plugins() -> None:
    for module in os.environ.get("TUNERY_PLUGINS", "").replace(",", " ").split():
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise Error(f"cannot import {module!r}, which TUNERY_PLUGINS names: {error}") from None
