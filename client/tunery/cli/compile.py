"""`tunery compile`"""

import os
from argparse import ArgumentParser, Namespace

from tunery.cli import inputs, options
from tunery.cli.output import note
from tunery.native.gpu.hardware import NOMINAL_HARDWARE, require
from tunery.native.gpu.solver import GpuSolver
from tunery.native.registry import default_choice, find_solver
from tunery.primitives.errors import Error
from tunery.primitives.problem import Problem
from tunery.primitives.results import Value
from tunery.primitives.target import Target


def configure(parser: ArgumentParser) -> None:
    options.add_inputs(parser)
    parser.add_argument(
        "--target", required=True, type=str.lower, choices=list(NOMINAL_HARDWARE), help="the GPU's architecture"
    )
    parser.add_argument("--config", default="", help="what to change in the default, such as 'tile_m=64 split=4'")


def run(arguments: Namespace) -> int:
    changes = dict(map(_setting, arguments.config.replace(",", " ").split()))
    workload = inputs.read_problems(arguments)
    os.environ.pop("TRITON_INTERPRET", None)
    require("triton")
    failed = False
    for problem in workload:
        try:
            print(_listing(problem, Target(NOMINAL_HARDWARE[arguments.target], 1), changes))
        except Error as error:
            note(f"{problem}: {error}")
            failed = True
    return int(failed)


def _setting(word: str) -> tuple[str, Value]:
    name, equals, value = word.lower().partition("=")
    if not equals:
        raise Error(f"--config takes words such as split=4, not {word!r}")
    return name, int(value) if value.isdecimal() and len(value) < 10 else value


def _listing(problem: Problem, target: Target, changes: dict[str, Value]) -> str:
    from tunery.native.gpu.compiler import assembly

    default = default_choice(problem, target)
    solver, config = find_solver(default.solver, problem, target), {**default.config, **changes}
    assert isinstance(solver, GpuSolver)
    solver.validate(problem, target, config)
    comment = ";" if target.hardware.device == "hip" else "//"
    lines = [f"{comment} {problem}", f"{comment} {solver.choice(config)}"]
    launches = solver.launches(problem, target, config)
    for number, launch in enumerate(launches, 1):
        lines.append(f"{comment} launch {number} of {len(launches)}: {launch.count} programs of {launch.warps} warps")
        lines.append(assembly(launch, target.hardware))
    return "\n".join(lines)
