"""Max and average pooling."""

import math

from tunery.native.solver import Plan, Solver, Space, thread_counts
from tunery.native.solvers.streaming import channel_view, default_threads, largest_within, padded_plan, sizes_up_to
from tunery.primitives.pool import Pool
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_UNIT_AXIS = {"input": 1, "output": 1, "kernel": 1, "stride": 1, "dilation": 1, "padding": 0}
_MOST_COLUMNS = 256


class PoolSolver(Solver[Pool]):
    """A tile is `rows` rows of the output, for `channels` channels."""

    id = "pool"
    problem_type = Pool

    def space(self, problem: Pool, target: Target) -> Space:
        block = _view(problem)["block"]
        if block == 1:
            channels = sizes_up_to((16, 32, 64), problem.batch * problem.channels)
        else:
            channels = sizes_up_to((64, 256, 1024, 4096), block)
        rows = sizes_up_to((1, 2, 4, 8, 16), _axes(problem)[1]["output"])
        return {"threads": thread_counts(target), "channels": channels, "rows": rows}

    def default(self, problem: Pool, target: Target) -> Config:
        space, (depth, height, width) = self.space(problem, target), _axes(problem)
        threads = default_threads(problem, target, effort=2)
        # What one tile may hold if every thread is to get a few.
        outputs = problem.batch * problem.channels * depth["output"] * height["output"]
        portion = outputs / (4 * threads if threads > 1 else 1)
        channels = largest_within(space["channels"], 16 if _view(problem)["block"] == 1 else portion)
        staged_row = 4 * channels * width["input"] * height["stride"] * depth["kernel"]
        rows = largest_within(space["rows"], min(portion / channels, target.hardware.l2_bytes / 8 / staged_row))
        return {"threads": threads, "channels": channels, "rows": rows}

    def plan(self, problem: Pool, target: Target, config: Config) -> Plan:
        params = {
            **config,
            "columns": min(problem.output[-1], _MOST_COLUMNS),
            "view": _view(problem),
            "axes": _axes(problem),
            "src_type": problem.src_type,
            "dst_type": problem.dst_type,
            "maximum": problem.algorithm == "max",
            "divisor": float(math.prod(problem.kernel)) if problem.algorithm == "avg_include_padding" else 0,
        }
        return padded_plan(problem, target, "pool", params)


def _view(problem: Pool) -> dict[str, int]:
    # The layout is judged on the larger of src and dst, since a single position fits several.
    shape = (problem.batch, problem.channels, *map(max, problem.input, problem.output))
    return {**channel_view(shape, problem.layout), "positions": math.prod(problem.input)}


def _axes(problem: Pool) -> list[dict[str, int]]:
    """Depth, height and width."""
    axes = [{name: getattr(problem, name)[axis] for name in _UNIT_AXIS} for axis in range(len(problem.input))]
    return [_UNIT_AXIS, _UNIT_AXIS, *axes][-3:]
