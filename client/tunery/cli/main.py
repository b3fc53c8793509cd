"""Picks the command, and turns whatever goes wrong into one line and an exit status.

A command is a module with `configure(parser)` and `run(arguments)`, and only the chosen one is loaded.
"""

import argparse
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from tunery.cli.output import note
from tunery.client.child import CHILD_FLAG, follow_parent
from tunery.client.errors import ServiceWarning
from tunery.primitives.errors import Error

COMMANDS = {
    "tune": ("tune", "find and store the fastest correct kernel for each problem"),
    "lookup": ("lookup", "show the best known kernel for each problem, without tuning"),
    "describe": ("describe", "show how an input is understood"),
    "report": ("report", "time an ONNX model in ONNX Runtime and in tunery, and compare the outputs"),
    "compile": ("compile", "print a GPU kernel's assembly, with no GPU present"),
    "jobs": ("jobs", "list jobs, or show, follow or cancel one"),
    "export": ("export", "write stored winners as a bundle or as CSV"),
    "import": ("import_", "store the winners of a bundle"),
    "retune": ("retune", "tune again what an upgrade made stale"),
    "compare": ("compare", "show what an upgrade made slower, or which machine suits a workload"),
    "dashboard": ("dashboard", "show the stored results as web pages"),
    "prune": ("prune", "delete old losing trials"),
    "serve": ("serve", "run a server that several programs or machines share"),
    "worker": ("worker", "measure kernels for a server"),
    "workers": ("workers", "list a server's workers"),
    "token": ("token", "create, list or revoke a server's tokens"),
}
FAILED, MISUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 128 + signal.SIGINT, 128 + signal.SIGPIPE
_THREAD_BINDING = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        note(f"{message}; see `{self.prog} --help`")
        raise SystemExit(MISUSED)


def main() -> NoReturn:
    # gRPC's own log would add lines to a one-line error.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    for name in _THREAD_BINDING:  # it would confine a worker, and so its kernel process, to one core
        os.environ.pop(name, None)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale cannot spell
    raise SystemExit(run(sys.argv[1:]))


def run(words: Sequence[str]) -> int:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", ServiceWarning)
            warnings.showwarning = lambda message, *_, **__: note(str(message))
            status = _dispatch(words)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush fails too
        return PIPE_CLOSED
    except (Error, OSError) as error:
        note(str(error))
        return FAILED


def _dispatch(words: Sequence[str]) -> int:
    if not words or words[0] not in COMMANDS:
        return _without_command(words)
    if CHILD_FLAG in words:
        follow_parent()
    module, summary = COMMANDS[words[0]]
    command = importlib.import_module(f"tunery.cli.{module}")
    parser = Parser(prog=f"tunery {words[0]}", description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False)
    command.configure(parser)
    arguments, unknown = parser.parse_known_intermixed_args([word for word in words[1:] if word != CHILD_FLAG])
    if unknown:
        hint = " (a descriptor goes in quotes)" if hasattr(arguments, "inputs") else ""
        parser.error(f"unknown argument {unknown[0].partition('=')[0]}{hint}")
    return int(command.run(arguments) or 0)


def _without_command(words: Sequence[str]) -> int:
    if not words or words[0] in ("-h", "--help", "help"):
        print("usage: tunery COMMAND [OPTIONS]\n")
        print("\n".join(f"  {name:10} {summary}" for name, (_, summary) in COMMANDS.items()))
        print("\n`tunery COMMAND --help` has a command's options, and `tunery --version` the version.")
    elif words[0] == "--version":
        from importlib.metadata import version

        print(f"tunery {version('tunery')}")
    else:
        note(f"unknown command {words[0]!r}; the commands are {', '.join(COMMANDS)}")
        return MISUSED
    return 0
