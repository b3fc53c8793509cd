"""Softmax, with a vector either along its axis or across it."""

import math

from tunery.native.machine import isa_of
from tunery.native.params.channels import ChannelViewParams
from tunery.native.params.dtype import DType
from tunery.native.params.softmax import SoftmaxColumnsParams, SoftmaxRowsParams
from tunery.native.solver import Plan, Solver, Space, thread_counts
from tunery.native.solvers.streaming import channel_view, default_threads, largest_within, padded_plan, sizes_up_to
from tunery.primitives.eltwise import Softmax
from tunery.primitives.layouts import parse_layout
from tunery.primitives.problem import FORWARD
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_EFFORT = 4
_SHORT_ROW = 64


class SoftmaxRowsSolver(Solver[Softmax]):
    """For an axis that is innermost in memory. Each pass covers `rows` rows."""

    id = "softmax_rows"
    problem_type = Softmax

    def applies(self, problem: Softmax, target: Target) -> bool:
        view = _view(problem)
        return problem.direction == FORWARD and view.block == view.channels and view.batch == 1

    def space(self, problem: Softmax, target: Target) -> Space:
        return {"threads": thread_counts(target), "rows": row_counts(problem.shape[problem.axis])}

    def default(self, problem: Softmax, target: Target) -> Config:
        length = problem.shape[problem.axis]
        rows = largest_within(row_counts(length), 1024 / length)
        return {"threads": default_threads(problem, target, _EFFORT), "rows": rows}

    def plan(self, problem: Softmax, target: Target, config: Config) -> Plan:
        view = _view(problem)
        params = SoftmaxRowsParams(
            threads=int(config["threads"]),
            src_type=DType[problem.src_type],
            dst_type=DType[problem.dst_type],
            logarithm=problem.log,
            rows=view.positions,
            length=view.channels,
            block_rows=int(config["rows"]),
        )
        return padded_plan(problem, target, params)


class SoftmaxColumnsSolver(Solver[Softmax]):
    """Runs `width` softmaxes side by side, so it suits an outer axis and short rows."""

    id = "softmax_columns"
    problem_type = Softmax

    def applies(self, problem: Softmax, target: Target) -> bool:
        suits = problem.shape[problem.axis] <= _SHORT_ROW or not SoftmaxRowsSolver().applies(problem, target)
        return problem.direction == FORWARD and suits

    def cost(self, problem: Softmax, target: Target) -> float:
        return 0.5 if problem.shape[problem.axis] < isa_of(target).lanes <= _view(problem).positions else 2.0

    def space(self, problem: Softmax, target: Target) -> Space:
        positions = _view(problem).positions
        widths = sizes_up_to((16, 32, 64, 128, 256), positions + -positions % 16)
        return {"threads": thread_counts(target), "width": widths}

    def default(self, problem: Softmax, target: Target) -> Config:
        width = largest_within(self.space(problem, target)["width"], max(64, 4096 / problem.shape[problem.axis]))
        return {"threads": default_threads(problem, target, _EFFORT), "width": width}

    def plan(self, problem: Softmax, target: Target, config: Config) -> Plan:
        params = SoftmaxColumnsParams(
            threads=int(config["threads"]),
            src_type=DType[problem.src_type],
            dst_type=DType[problem.dst_type],
            logarithm=problem.log,
            view=_view(problem),
            width=int(config["width"]),
        )
        return padded_plan(problem, target, params)


def row_counts(length: int) -> tuple[int, ...]:
    """How many rows a kernel may take through its passes together."""
    return tuple(rows for rows in (1, 2, 4, 8, 16) if rows == 1 or rows * length <= 16384)


def _view(problem: Softmax) -> ChannelViewParams:
    """The tensor as a channel view whose channels are the softmax's axis."""
    layout, length = parse_layout(problem.layout, len(problem.shape)), problem.shape[problem.axis]
    if layout.block(problem.axis) > 1:
        return channel_view(problem.shape, problem.layout)
    storage, place = layout.storage_shape(problem.shape), layout.order.index(problem.axis)
    outer, inner = math.prod(storage[:place]), math.prod(storage[place + 1 :])
    if inner == 1:
        return ChannelViewParams(batch=1, channels=length, positions=outer, block=length)
    return ChannelViewParams(batch=outer, channels=length, positions=inner, block=1)
