"""Options that mean the same in every command, and the client that they describe."""

import contextlib
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ArgumentGroup
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tunery.client.embedded import Embedded
from tunery.client.home import database_path

if TYPE_CHECKING:
    from tunery.client.client import Client

Options = ArgumentParser | _ArgumentGroup

_CLIENT_OPTIONS = ("threads", "device", "cold_weights", "token", "ca_file", "bundle", "timeout", "tune_misses")


def add_inputs(parser: ArgumentParser, *, optional: bool = False) -> None:
    what = "a file, - for standard input, or one quoted descriptor"
    parser.add_argument(
        "inputs", nargs="*" if optional else "+", metavar="INPUT", help=f"only these: {what}" if optional else what
    )
    parser.add_argument("--op", help="the benchdnn driver of shapes that name none, such as conv")
    add_dimensions(parser, "a size, or a range such as 1..8, for a dynamic dimension of an ONNX model; may be repeated")


def add_dimensions(parser: ArgumentParser, text: str) -> None:
    parser.add_argument(
        "--dim",
        action="append",
        default=[],
        type=_dimension,
        metavar="NAME=SIZE",
        help=text,
    )


def _dimension(text: str) -> tuple[str, int | tuple[int, int]]:
    name, _, size = (part.strip() for part in text.rpartition("="))
    ends = [end.strip() for end in size.split("..", 1)]
    if not name or not all(end.isdecimal() for end in ends):
        raise ArgumentTypeError(f"expected NAME=SIZE, such as batch=1 or batch=1..8, not {text!r}")
    return name, (int(ends[0]), int(ends[1])) if len(ends) == 2 else int(size)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")


def add_server(parser: ArgumentParser, otherwise: str = ", else an embedded server") -> None:
    group = parser.add_argument_group("server")
    add_from_environment(group, "--server", "ADDRESS", "HOST:PORT, or grpcs://HOST:PORT for TLS", otherwise)
    add_from_environment(group, "--token", "SECRET", "other users can see a command line, so prefer the variable")
    add_from_environment(group, "--ca-file", "FILE", "use TLS, and trust these PEM certificates")


def add_target(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("target")
    add_device(group)
    group.add_argument("--cold-weights", action="store_true", help="weights are out of the caches, as inside a model")


def add_device(group: Options) -> None:
    group.add_argument("--threads", type=int, metavar="N", help="threads per kernel (default: one for each core)")
    group.add_argument("--device", default="cpu", help="cpu, or cuda:N for a GPU of NVIDIA or AMD (default: cpu)")


def add_hardware(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--hardware",
        action="extend",
        type=lambda names: [name.strip() for name in names.split(",")],
        metavar="CLASS",
        help=f"classes from `tunery workers`, by name or its start, or all; may be repeated (default: {default})",
    )


def add_database(parser: ArgumentParser) -> None:
    add_from_environment(parser, "--db", "URL", "a SQLite file or a postgresql:// URL", ", else the embedded store")


def database(arguments: Namespace) -> str:
    return str(arguments.db or database_path())


def add_from_environment(group: Options, flag: str, metavar: str, text: str, otherwise: str = "") -> None:
    variable = f"TUNERY_{flag[2:].upper().replace('-', '_')}"
    default = os.environ.get(variable) or None
    group.add_argument(flag, default=default, metavar=metavar, help=f"{text} (default: ${variable}{otherwise})")


@contextlib.contextmanager
def open_client(arguments: Namespace) -> Iterator["Client"]:
    """An embedded server starts first, so that it and this process load their libraries side by side."""
    embedded = Embedded()
    try:
        if not arguments.server and not getattr(arguments, "bundle", None):
            embedded.start_server()
        from tunery.client.client import Client

        options = {name: getattr(arguments, name) for name in _CLIENT_OPTIONS if hasattr(arguments, name)}
        with Client(arguments.server or embedded, **options) as client:
            yield client
    finally:
        embedded.stop()
