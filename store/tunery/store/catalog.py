"""The problems, targets and toolchains that other rows refer to. Each is stored once and never changes."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, Connection, or_, true

from tunery.primitives import wire
from tunery.primitives.problem import Problem
from tunery.primitives.target import Target, Toolchain
from tunery.store.similarity import place_of
from tunery.store.sql import insert_new
from tunery.store.tables import problems, targets, toolchains

Record = dict[str, Any]


class Catalog:
    """Rows are made here, before the transaction that stores them takes the lock."""

    def __init__(
        self,
        some_problems: Iterable[Problem] = (),
        some_targets: Iterable[Target] = (),
        some_toolchains: Iterable[Toolchain] = (),
    ) -> None:
        distinct = {problem.key: problem for problem in some_problems}
        self.problems = {key: _problem_row(problem) for key, problem in distinct.items()}
        self._targets = [_target_row(target) for target in set(some_targets)]
        self._toolchains = [_toolchain_row(toolchain) for toolchain in set(some_toolchains)]

    def store(self, connection: Connection) -> None:
        insert_new(connection, problems, list(self.problems.values()))
        insert_new(connection, targets, self._targets)
        insert_new(connection, toolchains, self._toolchains)


def in_classes(hardware: ColumnElement[str], names: Iterable[str]) -> ColumnElement[bool]:
    """Each name may be the start of a class's name. No names match every class."""
    matches = [hardware.startswith(name.lower(), autoescape=True) for name in names]
    return or_(*matches) if matches else true()


def _problem_row(problem: Problem) -> Record:
    return {
        "key": problem.key,
        "op": problem.op,
        "direction": problem.direction,
        "type": problem.main_type,
        "descriptor": str(problem),
        "flops": float(problem.flops),
        "in_first_release": problem.in_first_release,
        **place_of(problem)._asdict(),
        "message": wire.problem_to_proto(problem).SerializeToString(),
    }


def _target_row(target: Target) -> Record:
    return {
        "name": target.name,
        "hardware": target.hardware.name,
        "threads": target.threads,
        "cold_weights": target.cold_weights,
        "message": wire.target_to_proto(target).SerializeToString(),
    }


def _toolchain_row(toolchain: Toolchain) -> Record:
    return {
        "name": " ".join(dataclasses.astuple(toolchain)),
        "build": wire.build_of(toolchain),
        "message": wire.toolchain_to_proto(toolchain).SerializeToString(),
    }
