"""Random problems that the interpreter can run, each with a random config."""

import contextlib
import dataclasses
import random

from tests.checks.problems import random_problem
from tunery.native.registry import solvers_for
from tunery.primitives.conv import Conv, Deconv
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.problem import DIRECTIONS

_MOST_PROGRAMS, _MOST_ELEMENTS, _MOST_FLOPS = 24, 12_000, 4e6
_TRIES = 300


def _window(chance):
    rank = chance.choice((1, 2, 2))

    def each(*values):
        return tuple(chance.choice(values) for _ in range(rank))

    return {
        "direction": chance.choice((*DIRECTIONS, "bwd_weights")),
        "input": each(1, 2, 3, 4, 6, 7, 8),
        "kernel": each(1, 2, 3, 3),
        "stride": each(1, 1, 1, 2, 3),
        "dilation": each(1, 1, 1, 2),
        "padding": each(0, 1, 1),
        "padding_end": each(0, 1, 1, 2),
        "src_type": chance.choice(("f16", "f32")),
        "bias_type": chance.choice((None, None, "f32")),
        **dict.fromkeys(("src_layout", "dst_layout"), chance.choice(("axb", "axb", "axb", "abx"))),
    }


def _conv(chance):
    """Its sizes often have the factors of two that boxes need."""
    groups = chance.choice((1, 1, 1, 2))
    channels = {name: groups * chance.choice((1, 5, 8, 16, 16, 24, 32, 64)) for name in ("in_channels", "out_channels")}
    kind = chance.choice((Conv, Conv, Deconv))
    return kind(batch=chance.choice((1, 3, 4, 8, 16)), groups=groups, **channels, **_window(chance))


def _depthwise(chance):
    groups = chance.choice((2, 3, 16, 19))
    channels = {"in_channels": groups, "out_channels": groups * chance.choice((1, 1, 2, 3))}
    return chance.choice((Conv, Conv, Deconv))(
        batch=chance.choice((1, 3)), groups=groups, **channels, **_window(chance)
    )


def _product(chance):
    m, k, n = (chance.choice((1, 8, 19, 32, 40, 72, 104, 200)) for _ in range(3))
    kind = chance.choice(("f16", "f32", "f32", "s8"))
    if chance.random() < 0.5:
        direction = chance.choice(DIRECTIONS)
        return InnerProduct(direction=direction, batch=m, in_channels=k, out_channels=n, src_type=kind, bias_type="f32")
    return Matmul(
        src_shape=(chance.choice((1, 2)), m, k),
        weights_shape=(chance.choice((1, 2)), k, n),
        src_type=kind,
        fpmath=chance.choice(("strict", "strict", "tf32")),
        accumulation=chance.choice(("strict", "any")),
        **{name: chance.choice(("abc", "acb")) for name in ("src_layout", "weights_layout", "dst_layout")},
    )


def _in_any_direction(op):
    def draw(chance):
        problem = random_problem(op, chance.random())
        return dataclasses.replace(problem, direction=chance.choice(problem.directions))

    return draw


DRAWS = {"conv": _conv, "product": _product, "depthwise": _depthwise}
DRAWS |= {op: _in_any_direction(op) for op in ("pool", "softmax", "bnorm", "lnorm")}


def draw(kind, seed, target):
    """A problem and a choice. A product's has one at least of the parameters that the first release lacked."""
    chance = random.Random(f"{kind} {seed}")
    while True:
        with contextlib.suppress(InvalidProblem):
            problem = DRAWS[kind](chance)
            small = problem.nbytes <= 8 * _MOST_ELEMENTS and problem.flops <= _MOST_FLOPS
            solvers = solvers_for(problem, target) if small else ()
            if solvers and (config := _config(solvers[0], problem, target, chance)):
                return problem, solvers[0].choice(config)


def _config(solver, problem, target, chance):
    space = solver.space(problem, target)
    novel = [(name, value) for name, old in solver.added_parameters.items() for value in space[name] if value != old]
    name = chance.choice([*solver.added_parameters, "loads"]) if novel else None
    wanted = [pair for pair in novel if pair[0] == name]
    if novel and not wanted:
        return None
    fixed = dict([chance.choice(wanted)] if wanted else [])
    for _ in range(_TRIES):
        config = {name: chance.choice([values[0], chance.choice(values)]) for name, values in space.items()} | fixed
        if not solver.conflict(problem, target, config):
            launches = solver.launches(problem, target, config)
            if sum(launch.count for launch in launches) * config.get("turns", 1) <= _MOST_PROGRAMS:
                return config
    return None
