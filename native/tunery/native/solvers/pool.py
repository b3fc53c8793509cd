"""Max and average pooling."""

import math
from dataclasses import replace

from tunery.native.params.channels import ChannelViewParams
from tunery.native.params.dtype import DType
from tunery.native.params.pool import PoolAxisParams, PoolParams
from tunery.native.solver import Plan, Solver, Space, thread_counts
from tunery.native.solvers.streaming import channel_view, default_threads, largest_within, padded_plan, sizes_up_to
from tunery.primitives.pool import Pool
from tunery.primitives.problem import FORWARD
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_LEAST_COLUMNS, _MOST_COLUMNS = 4, 256


class PoolSolver(Solver[Pool]):
    """A tile is `rows` rows of the output, for `channels` channels."""

    id = "pool"
    revision = 2
    problem_type = Pool

    def applies(self, problem: Pool, target: Target) -> bool:
        return problem.direction == FORWARD

    def space(self, problem: Pool, target: Target) -> Space:
        block = _view(problem).block
        if block == 1:
            channels = sizes_up_to((16, 32, 64), problem.batch * problem.channels)
        else:
            channels = sizes_up_to((64, 256, 1024, 4096), block)
        rows = sizes_up_to((1, 2, 4, 8, 16), _axes(problem)[1].output)
        return {"threads": thread_counts(target), "channels": channels, "rows": rows}

    def default(self, problem: Pool, target: Target) -> Config:
        space, (depth, height, width) = self.space(problem, target), _axes(problem)
        threads = default_threads(problem, target, effort=2)
        # What one tile may hold if every thread is to get a few.
        outputs = problem.batch * problem.channels * depth.output * height.output
        portion = outputs / (4 * threads if threads > 1 else 1)
        channels = largest_within(space["channels"], 16 if _view(problem).block == 1 else portion)
        staged_row = 4 * channels * width.input * height.stride * depth.kernel
        rows = largest_within(space["rows"], min(portion / channels, target.hardware.l2_bytes / 8 / staged_row))
        return {"threads": threads, "channels": channels, "rows": rows}

    def plan(self, problem: Pool, target: Target, config: Config) -> Plan:
        params = PoolParams(
            threads=int(config["threads"]),
            view=_view(problem),
            axes=_axes(problem),
            src_type=DType[problem.src_type],
            dst_type=DType[problem.dst_type],
            maximum=problem.algorithm == "max",
            divisor=float(math.prod(problem.kernel)) if problem.algorithm == "avg_include_padding" else 0,
            tile_channels=int(config["channels"]),
            tile_rows=int(config["rows"]),
            tile_columns=_tile_columns(problem, config),
        )
        return padded_plan(problem, target, params)


def _tile_columns(problem: Pool, config: Config) -> int:
    """Whole rows, unless a large team would then have too few tiles to share evenly."""
    threads, (depth, height, width) = int(config["threads"]), _axes(problem)
    rows = problem.batch * problem.channels * depth.output * height.output
    tiles = rows / (int(config["channels"]) * int(config["rows"]))
    pieces = math.ceil(4 * threads / tiles) if threads > 2 else 1
    return min(max(math.ceil(width.output / pieces), _LEAST_COLUMNS), width.output, _MOST_COLUMNS)


def _view(problem: Pool) -> ChannelViewParams:
    # The layout is judged on the larger of src and dst, since a single position fits several.
    shape = (problem.batch, problem.channels, *map(max, problem.input, problem.output))
    return replace(channel_view(shape, problem.layout), positions=math.prod(problem.input))


def _axes(problem: Pool) -> list[PoolAxisParams]:
    """Depth, height and width."""
    axes = [
        PoolAxisParams(
            input=problem.input[axis],
            output=problem.output[axis],
            kernel=problem.kernel[axis],
            stride=problem.stride[axis],
            dilation=problem.dilation[axis],
            padding=problem.padding[axis],
        )
        for axis in range(len(problem.input))
    ]
    return [PoolAxisParams()] * (3 - len(axes)) + axes
