"""The steps of a run. Each reads and writes arrays by a tensor's name, or as the flat memory of a buffer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from tunery.graph.constants import Array
from tunery.graph.nodes import Node
from tunery.graph.schedule import Region
from tunery.graph.sizes import Values, product, shape_at, size_at
from tunery.graph.views import Buffer, View
from tunery.native._core import call_with_team_at_rest
from tunery.native.program import Program
from tunery.primitives.dtypes import NUMPY_TYPES

Key: TypeAlias = str | Buffer
Arrays: TypeAlias = dict[Key, Any]


@dataclass(slots=True)
class Run:
    """One call. If it has `seconds`, a region appends each layer's."""

    arrays: Arrays
    options: Any = None
    seconds: list[float] | None = None


Action: TypeAlias = Callable[[Run], None]


class Surprise(Exception):
    """A run is not as the lowered model takes for granted, so ONNX Runtime must do it alone."""


@dataclass(eq=False)
class Native:
    region: Region

    @property
    def reads(self) -> Sequence[Key]:
        return self.region.inputs

    def at(self, values: Values, programs: Iterator[Program]) -> Action:
        program, outputs = next(programs), self.region.outputs
        results = [(each, size_at(product(each.shape), values), NUMPY_TYPES[each.type]) for each in outputs]
        given = [*self.region.inputs, *outputs]

        def act(run: Run) -> None:
            arrays = run.arrays
            for buffer, count, dtype in results:
                arrays[buffer] = np.empty(count, dtype)
            times = program.run([arrays[buffer].ctypes.data for buffer in given], run.seconds is not None)
            if run.seconds is not None:
                run.seconds += times

        return act


@dataclass(eq=False)
class Stretch:
    """Neighbouring operators that ONNX Runtime runs. It reads our arrays where they lie, and we read its results."""

    nodes: list[Node]
    reads: list[str]
    results: list[Node] = field(default_factory=list)
    session: Any = None
    resting_threads: int = 1  # the size of our team, if it must leave the cores to the session's threads

    def at(self, values: Values, programs: Iterator[Program]) -> Action:
        names = [node.origin for node in self.results]
        shapes = [(node.origin, shape_at(node.shape, values)) for node in self.results if node.type]

        def act(run: Run) -> None:
            arrays = run.arrays
            feed = {name: arrays[name] for name in self.reads}
            results = call_with_team_at_rest(self.resting_threads, lambda: self.session.run(names, feed, run.options))
            arrays.update(zip(names, results, strict=True))
            if any(arrays[name].shape != shape for name, shape in shapes):
                raise Surprise

        return act


@dataclass(eq=False)
class Check:
    """Of one of the model's conditions."""

    name: str

    @property
    def reads(self) -> Sequence[Key]:
        return [self.name]

    def at(self, values: Values, programs: Iterator[Program]) -> Action:
        def act(run: Run) -> None:
            if not run.arrays[self.name].all():
                raise Surprise

        return act


@dataclass(eq=False)
class ToBuffer:
    name: str
    buffer: Buffer

    @property
    def reads(self) -> Sequence[Key]:
        return [self.name]

    def at(self, values: Values, programs: Iterator[Program]) -> Action:
        order = View.of(self.buffer).order

        def act(run: Run) -> None:
            run.arrays[self.buffer] = laid_out(run.arrays[self.name], order)

        return act


@dataclass(eq=False)
class ToTensor:
    name: str
    view: View

    @property
    def reads(self) -> Sequence[Key]:
        return [self.view.buffer]

    def at(self, values: Values, programs: Iterator[Program]) -> Action:
        order, buffer = self.view.order, self.view.buffer
        stored, axes = shape_at([self.view.shape[axis] for axis in order], values), np.argsort(order).tolist()

        def act(run: Run) -> None:
            run.arrays[self.name] = np.ascontiguousarray(run.arrays[buffer].reshape(stored).transpose(axes))

        return act


Step: TypeAlias = Native | Stretch | Check | ToBuffer | ToTensor


def laid_out(array: Array, order: Sequence[int]) -> Array:
    """Its elements with the axes in this order. It is copied only if they lie otherwise."""
    flat = array.transpose(order).ravel()
    return flat if flat.flags.aligned else flat.copy()
