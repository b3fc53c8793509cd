"""Small problems, and winners for them that were never measured, to be imported into a real server."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

import tunery
from tunery.native.machine import local_target
from tunery.native.registry import default_choice, find_solver, toolchain


def matmul(m=24, k=40, n=72, **fields):
    return tunery.Matmul(src_shape=(m, k), weights_shape=(k, n), **fields)


def winner(problem, target=None, **changes):
    """It is valid here, and its config is not the default."""
    target = target or local_target()
    default = default_choice(problem, target)
    solver = find_solver(default.solver, problem, target)
    others = (
        {**default.config, name: value} for name, values in solver.space(problem, target).items() for value in values
    )
    config = next(other for other in others if other != default.config and not solver.conflict(problem, target, other))
    answer = tunery.Answer(
        *(problem, target, "exact", default.solver, default.revision, config, dict(solver.layouts(problem, config))),
        microseconds=12.5,
        default_microseconds=25.0,
        error=1e-7,
        seconds=0.1,
        toolchain=toolchain(),
        worker="bench",
        measured_at=datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC),
    )
    return replace(answer, **changes)


def of_an_older_build(answer):
    return replace(answer, toolchain=replace(answer.toolchain, solver_set="older"))


def assert_multiplies(kernel):
    random = np.random.default_rng(0)
    src, weights = (random.integers(-4, 5, kernel.inputs[name].shape).astype(np.float32) for name in ("src", "weights"))
    np.testing.assert_array_equal(kernel(src=src, weights=weights), src.astype(np.float64) @ weights)
