"""Layer, batch and local response normalization."""

import math

from tunery.native.params.dtype import DType
from tunery.native.params.norm import BatchNormParams, LayerNormParams, LrnParams, NormSlots
from tunery.native.plan import NativePlan, slot
from tunery.native.solver import Plan, Solver, Space, thread_counts
from tunery.native.solvers.softmax import row_counts
from tunery.native.solvers.streaming import channel_view, default_threads, largest_within, padded_plan, sizes_up_to
from tunery.primitives.norm import LRN, BatchNorm, LayerNorm
from tunery.primitives.problem import FORWARD, Problem
from tunery.primitives.results import Config
from tunery.primitives.target import Target


class LayerNormSolver(Solver[LayerNorm]):
    """Takes the statistics of `rows` rows before it normalizes them."""

    id = "layer_norm"
    problem_type = LayerNorm

    def applies(self, problem: LayerNorm, target: Target) -> bool:
        return problem.direction == FORWARD

    def space(self, problem: LayerNorm, target: Target) -> Space:
        return {"threads": thread_counts(target), "rows": row_counts(problem.shape[-1])}

    def default(self, problem: LayerNorm, target: Target) -> Config:
        rows = largest_within(row_counts(problem.shape[-1]), 2048 / problem.shape[-1])
        return {"threads": default_threads(problem, target, effort=2), "rows": rows}

    def plan(self, problem: LayerNorm, target: Target, config: Config) -> Plan:
        params = LayerNormParams(
            threads=int(config["threads"]),
            dst=slot(problem, "dst"),
            slots=norm_slots(problem),
            src_type=DType[problem.src_type],
            dst_type=DType[problem.dst_type],
            global_stats=problem.global_stats,
            rms=problem.rms,
            epsilon=problem.epsilon,
            rows=math.prod(problem.shape[:-1]),
            length=problem.shape[-1],
            block_rows=int(config["rows"]),
        )
        return NativePlan(problem, target, params)


class BatchNormSolver(Solver[BatchNorm]):
    """`split` says what the threads share out: blocks of channels, or every channel's positions."""

    id = "batch_norm"
    revision = 2
    problem_type = BatchNorm

    def space(self, problem: BatchNorm, target: Target) -> Space:
        splits = ("channels", "positions") if _blocks(problem) > 1 else ("positions",)
        return {"threads": thread_counts(target), "split": splits}

    def default(self, problem: BatchNorm, target: Target) -> Config:
        threads, blocks = default_threads(problem, target, effort=2), _blocks(problem)
        balanced = blocks > 1 and -blocks % threads <= blocks / 8
        return {"threads": threads, "split": "channels" if balanced else "positions"}

    def plan(self, problem: BatchNorm, target: Target, config: Config) -> Plan:
        params = BatchNormParams(
            threads=int(config["threads"]),
            dst=slot(problem, "diff_src" if "diff_dst" in problem.tensors else "dst"),
            slots=norm_slots(problem),
            diff_dst=slot(problem, "diff_dst"),
            diff_scale=slot(problem, "diff_scale"),
            diff_shift=slot(problem, "diff_shift"),
            workspace=slot(problem, "workspace"),
            view=channel_view(problem.shape, problem.layout),
            type=DType[problem.type],
            global_stats=problem.global_stats,
            relu=problem.relu,
            epsilon=problem.epsilon,
            split_positions=config["split"] == "positions",
        )
        return padded_plan(problem, target, params)


class LrnSolver(Solver[LRN]):
    """A tile is `width` positions of all channels or, for a window within a channel, `width` channels of an image."""

    id = "lrn"
    problem_type = LRN

    def space(self, problem: LRN, target: Target) -> Space:
        view = channel_view(problem.shape, problem.layout)
        if problem.within:
            widths = sizes_up_to((1, 8, 16), view.block)
        else:
            widths = sizes_up_to((16, 32, 64, 256) if view.block == 1 else (1, 4, 16, 64, 256), view.positions)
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
        params = LrnParams(
            threads=int(config["threads"]),
            view=channel_view(problem.shape, problem.layout),
            extents=(1, 1, 1, *spatial)[-3:],
            type=DType[problem.type],
            backward=problem.direction != FORWARD,
            within=problem.within,
            half=(problem.size - 1) // 2,
            weight=problem.alpha / problem.size ** (len(spatial) if problem.within else 1),
            beta=problem.beta,
            k=problem.k,
            width=int(config["width"]),
        )
        return padded_plan(problem, target, params)


def norm_slots(problem: Problem) -> NormSlots:
    return NormSlots(
        mean=slot(problem, "mean"),
        variance=slot(problem, "variance"),
        scale=slot(problem, "scale"),
        shift=slot(problem, "shift"),
    )


def _blocks(problem: BatchNorm | LRN) -> int:
    return -(-problem.shape[1] // channel_view(problem.shape, problem.layout).block)
