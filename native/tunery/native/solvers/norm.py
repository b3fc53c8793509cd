"""Layer, batch and local response normalization."""

import math

from tunery.native.plan import NativePlan, slot
from tunery.native.solver import Plan, Solver, Space, thread_counts
from tunery.native.solvers.softmax import row_counts
from tunery.native.solvers.streaming import channel_view, default_threads, largest_within, padded_plan, sizes_up_to
from tunery.primitives.norm import LRN, BatchNorm, LayerNorm
from tunery.primitives.problem import FORWARD
from tunery.primitives.results import Config
from tunery.primitives.target import Target


class LayerNormSolver(Solver[LayerNorm]):
    """Takes the statistics of `rows` rows before it normalizes them."""

    id = "layer_norm"
    problem_type = LayerNorm

    def space(self, problem: LayerNorm, target: Target) -> Space:
        return {"threads": thread_counts(target), "rows": row_counts(problem.shape[-1])}

    def default(self, problem: LayerNorm, target: Target) -> Config:
        rows = largest_within(row_counts(problem.shape[-1]), 2048 / problem.shape[-1])
        return {"threads": default_threads(problem, target, effort=2), "rows": rows}

    def plan(self, problem: LayerNorm, target: Target, config: Config) -> Plan:
        params = {
            **{name: slot(problem, name) for name in problem.tensors},
            **{name: getattr(problem, name) for name in ("src_type", "dst_type", "global_stats", "rms", "epsilon")},
            **config,
            "outer": math.prod(problem.shape[:-1]),
            "length": problem.shape[-1],
        }
        return NativePlan(problem, target, "layer_norm", params)


class BatchNormSolver(Solver[BatchNorm]):
    """`split` says what the threads share out: blocks of channels, or every channel's positions."""

    id = "batch_norm"
    problem_type = BatchNorm

    def space(self, problem: BatchNorm, target: Target) -> Space:
        splits = ("channels", "positions") if _blocks(problem) > 1 else ("positions",)
        return {"threads": thread_counts(target), "split": splits}

    def default(self, problem: BatchNorm, target: Target) -> Config:
        threads, blocks = default_threads(problem, target, effort=2), _blocks(problem)
        balanced = blocks > 1 and -blocks % threads <= blocks / 8
        return {"threads": threads, "split": "channels" if balanced else "positions"}

    def plan(self, problem: BatchNorm, target: Target, config: Config) -> Plan:
        params = {
            **{name: slot(problem, name) for name in problem.tensors},
            **{name: getattr(problem, name) for name in ("type", "global_stats", "relu", "epsilon")},
            **config,
            "view": channel_view(problem.shape, problem.layout),
        }
        return padded_plan(problem, target, "batch_norm", params)


class LrnSolver(Solver[LRN]):
    """A tile is `width` positions of all channels or, for a window within a channel, `width` channels of an image."""

    id = "lrn"
    problem_type = LRN

    def space(self, problem: LRN, target: Target) -> Space:
        view = channel_view(problem.shape, problem.layout)
        if problem.within:
            widths = sizes_up_to((1, 8, 16), view["block"])
        else:
            widths = sizes_up_to((16, 32, 64, 256) if view["block"] == 1 else (1, 4, 16, 64, 256), view["positions"])
        return {"threads": thread_counts(target), "width": widths}

    def default(self, problem: LRN, target: Target) -> Config:
        if problem.within:
            fitting = max(8, target.hardware.l2_bytes / 16 / math.prod(problem.shape[2:]))
        else:
            # Unless channels are last, a tile is many short runs of memory, which want to be longer.
            fitting = (1024 if _blocks(problem) == 1 else 8192) / problem.shape[1]
        width = largest_within(self.space(problem, target)["width"], fitting)
        return {"threads": default_threads(problem, target, effort=6), "width": width}

    def plan(self, problem: LRN, target: Target, config: Config) -> Plan:
        spatial = problem.shape[2:]
        params = {
            **{name: getattr(problem, name) for name in ("type", "within", "beta", "k")},
            **config,
            "view": channel_view(problem.shape, problem.layout),
            "backward": problem.direction != FORWARD,
            "half": (problem.size - 1) // 2,
            "weight": problem.alpha / problem.size ** (len(spatial) if problem.within else 1),
            "extents": (1, 1, 1, *spatial)[-3:],
        }
        return padded_plan(problem, target, "lrn", params)


def _blocks(problem: BatchNorm | LRN) -> int:
    return -(-problem.shape[1] // channel_view(problem.shape, problem.layout)["block"])
