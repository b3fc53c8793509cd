"""A lowered model as a list of steps: regions, ONNX Runtime's stretches, and changes of layout between them."""

import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper

from tunery.graph import ops
from tunery.graph.constants import Array
from tunery.graph.nodes import Node
from tunery.graph.schedule import Region, Schedule
from tunery.graph.sizes import Size, Values, product, shape_at, size_at
from tunery.graph.views import Buffer, View
from tunery.integrations.onnx.steps import (
    Action,
    Arrays,
    Check,
    Key,
    Native,
    Run,
    Step,
    Stretch,
    ToBuffer,
    ToTensor,
    laid_out,
)
from tunery.integrations.onnx.submodels import Submodels
from tunery.native.machine import isa_of, local_target
from tunery.native.program import Program
from tunery.primitives.matmul import InnerProduct
from tunery.primitives.movement import Reorder
from tunery.primitives.problem import Problem
from tunery.runtime.answers import BYTES_PER_MICROSECOND, estimated_microseconds

# Operators that are worth waking ONNX Runtime's threads for, by a part of their names.
_HEAVY = re.compile("Attention|Conv|Einsum|FT|Gemm|Grid|GRU|If|Loop|LSTM|MatMul|Pool|Resize|RNN|Roi|Scan|Upsample")
_LOOKUPS = ("EmbedLayerNormalization", "Gather", "GatherBlockQuantized", "QEmbedLayerNormalization")
_MANY_ELEMENTS = 1 << 20

# Rough costs, for telling where ONNX Runtime alone is faster.
_SHARE_SAVED = 0.2
_SHARE_OF_WEIGHTS = 0.5
_STEP_MICROSECONDS = 15
_WAKING_MICROSECONDS = 100
_TRANSPOSING_COST = 8  # times that of streaming the bytes
_CONVERTING_COST = 2  # likewise, with the operator on floats that ONNX Runtime would have run on the integers


@dataclass(frozen=True)
class Prepared:
    """A pipeline at one set of sizes. Each action comes with the arrays that are spent after it."""

    values: Values
    known: Arrays
    actions: Sequence[tuple[Action, Sequence[Key]]]
    outputs: Mapping[str, bool]  # whether each is copied, so that no two arrays of the caller's share memory

    def run(self, feed: Mapping[str, Array], options: Any, around: Callable[..., None] | None = None) -> dict[str, Any]:
        """`around` is called with each action's number, the action and the run, in its place."""
        arrays: Arrays = {**self.known, **feed}  # type: ignore[dict-item]
        run = Run(arrays, options)
        for number, (action, spent) in enumerate(self.actions):
            if around:
                around(number, action, run)
            else:
                action(run)
            for key in spent:
                del arrays[key]
        return {name: arrays[name].copy() if is_shared else arrays[name] for name, is_shared in self.outputs.items()}


class Pipeline:
    def __init__(self, lowered: Schedule, submodels: Submodels, quantizes: bool) -> None:
        """`quantizes` says that the options turn the model's floats into integers."""
        self.steps: list[Step] = []
        self.regions: list[Region] = []
        self._lowered, self._submodels, self._quantizes = lowered, submodels, quantizes
        self._at_hand: set[Key] = set()
        self._writers: dict[Buffer | Node, Region | Stretch] = {}
        self._constant: dict[Key, Node] = {}
        self._constants: Arrays = {}
        self._sizes: list[str] = []  # tensors that hold symbolic sizes
        for is_region, steps in itertools.groupby(lowered.cut(), lambda step: isinstance(step, Region)):
            if is_region:
                for region in steps:
                    assert isinstance(region, Region)
                    self._add_region(region)
            else:
                self._add_stretch([step for step in steps if isinstance(step, Node) and _is_computed(step)])
        self._outputs: dict[str, bool] = {}
        memories: set[Buffer | Node] = set()
        for node in lowered.graph.outputs:
            if node.origin in submodels.model.conditions:
                self._add_check(node)
                continue
            memory = lowered.views[node].buffer if node in lowered.views else node
            self._outputs[self._tensor(node)] = memory in memories or memory not in self._writers
            memories.add(memory)

    def open(self, threads: int) -> None:
        """Makes ONNX Runtime's sessions, and reads the constants that no layer packs. `threads` are the layers'."""
        for step in self.steps:
            if isinstance(step, Stretch):
                results = [node.origin for node in step.results]
                step.session = self._submodels.part(step.reads, results, is_heavy := self._is_heavy(step))
                step.resting_threads = threads if is_heavy else 1
        for key, node in self._constant.items():
            array = self._submodels.array(node)
            self._constants[key] = laid_out(array, View.of(key).order) if isinstance(key, Buffer) else array

    def pays(self, values: Values) -> bool:
        """Whether the products are likely to save more time than the steps between them cost."""
        layers = self._lowered.layers
        problems = {form: form.at(values) for form in dict.fromkeys(layer.form for layer in layers)}
        saved = {form: self._share_saved(each) * estimated_microseconds(each) for form, each in problems.items()}
        if self._weights_at_unknown_sizes() > _SHARE_OF_WEIGHTS * sum(_weights(problems[each.form]) for each in layers):
            return False
        cost = 0.0
        for step in self.steps:
            if isinstance(step, Native | Stretch):
                is_heavy = isinstance(step, Stretch) and self._is_heavy(step)
                cost += _WAKING_MICROSECONDS if is_heavy else _STEP_MICROSECONDS
            elif not isinstance(step, Check):
                cost += _TRANSPOSING_COST * size_at(_transposed_bytes(step), values) / BYTES_PER_MICROSECOND
        return sum(saved[layer.form] for layer in layers) > cost

    def prepared(self, values: Values, programs: Sequence[Program]) -> Prepared:
        model, known, remaining = self._submodels.model, dict(self._constants), iter(programs)
        for name in self._sizes:
            sizes, dtype = model.array(name), helper.tensor_dtype_to_np_dtype(model.element(name))
            known[name] = np.array(shape_at(sizes.flat, values), dtype).reshape(sizes.shape)
        last = {key: step for step in self.steps for key in step.reads if key not in self._outputs}
        spent = [[key for key in dict.fromkeys(step.reads) if last.get(key) is step] for step in self.steps]
        actions = [step.at(values, remaining) for step in self.steps]
        return Prepared(values, known, list(zip(actions, spent, strict=True)), self._outputs)

    def _is_heavy(self, stretch: Stretch) -> bool:
        """A result of unknown shape may be of any size."""
        working = [node for node in stretch.nodes if node.label]
        elements = sum(size_at(product(node.shape), self._lowered.graph.example) for node in working)
        return elements > _MANY_ELEMENTS or any(not node.type or _HEAVY.search(node.label) for node in working)

    def _weights_at_unknown_sizes(self) -> int:
        """Of products whose sizes depend on data, as a vocoder's do. Nothing else tells how long those take."""
        nodes = (node for step in self.steps if isinstance(step, Stretch) for node in step.nodes)
        needs = {each for node in nodes if not node.type and _HEAVY.search(node.label) for each in node.needs}
        return sum(size_at(product(each.shape), {}) for each in needs if each.constant)

    def _share_saved(self, problem: Problem) -> float:
        """Without VNNI, our products of rows that are quantized in blocks are slower than ONNX Runtime's."""
        in_blocks = isinstance(problem, InnerProduct) and 0 < problem.src_quantization_group < problem.reduction
        if in_blocks and not self._quantizes and "u8s8" not in isa_of(local_target()).dots:
            return -_SHARE_SAVED
        if isinstance(problem, Reorder) and problem.scales:
            return -_CONVERTING_COST
        return _SHARE_SAVED if problem.flops else 0

    def _add_region(self, region: Region) -> None:
        for buffer in region.inputs:
            self._buffer(buffer)
        self._writers |= {layer.dst: region for layer in region.layers}
        self.regions.append(region)
        self.steps.append(Native(region))

    def _add_stretch(self, nodes: list[Node]) -> None:
        if nodes:
            inside = set(nodes)
            needs = dict.fromkeys(each for node in nodes for each in node.needs)
            tables = self._tables(nodes)
            reads = [each for each in needs if each not in inside and (not each.constant or each in tables)]
            stretch = Stretch(nodes, list(map(self._tensor, reads)))
            self._writers |= dict.fromkeys(nodes, stretch)
            self.steps.append(stretch)

    def _tables(self, nodes: list[Node]) -> set[Node]:
        """Weights that are only looked up. They are fed like inputs, since ONNX Runtime would copy its own."""
        if any(_HEAVY.search(node.label) for node in nodes):
            return set()
        looked_up = (each for node in nodes if node.label in _LOOKUPS for each in node.needs)
        return {each for each in looked_up if self._submodels.is_large_array(each.origin)}

    def _add_check(self, condition: Node) -> None:
        """As early as it can be made."""
        writer = self._writers.get(condition)
        position = self.steps.index(writer) + 1 if isinstance(writer, Stretch) else 0
        self.steps.insert(position, Check(self._tensor(condition)))

    def _tensor(self, node: Node) -> str:
        """Sees to it that the next step finds the node's array."""
        name: str = node.origin
        if name not in self._at_hand:
            self._at_hand.add(name)
            if view := self._lowered.views.get(node):
                self._buffer(view.buffer)
                self.steps.append(ToTensor(name, view))
            elif node.constant:
                self._constant[name] = node
            elif isinstance(stretch := self._writers.get(node), Stretch):
                stretch.results.append(node)
            elif self._submodels.model.has_array(name):
                self._sizes.append(name)
        return name

    def _buffer(self, buffer: Buffer) -> None:
        if buffer not in self._at_hand:
            self._at_hand.add(buffer)
            if isinstance(region := self._writers.get(buffer), Region):
                region.outputs.append(buffer)
            elif buffer.node and buffer.node.constant:
                self._constant[buffer] = buffer.node
            elif buffer.node:
                self.steps.append(ToBuffer(self._tensor(buffer.node), buffer))


def _weights(problem: Problem) -> int:
    return math.prod(problem.inputs["weights"].shape) if problem.packed_inputs else 0


def _is_computed(node: Node) -> bool:
    """In each run. A stretch has its own copy of what is constant, which ONNX Runtime folds."""
    return not node.constant and node.op != ops.Input()


def _transposed_bytes(step: ToBuffer | ToTensor) -> Size:
    view = step.view if isinstance(step, ToTensor) else View.of(step.buffer)
    order = [axis for axis in view.order if view.shape[axis] != 1]
    return 0 if order == sorted(order) else view.buffer.nbytes
