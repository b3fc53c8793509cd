"""Reductions."""

import math

from tunery.native.params.reduction import Fold, ReductionParams
from tunery.native.solver import Plan, Solver, Space, thread_counts
from tunery.native.solvers.boxes import Loop, boxes
from tunery.native.solvers.streaming import default_threads, largest_within, padded_plan, sizes_up_to
from tunery.native.solvers.walks import MAX_BOXES, Operand, Walk, pointwise_params, post_op_steps
from tunery.primitives.reduction import NORMS, Reduction
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_FOLDS = {"sum": Fold.add, "mean": Fold.add, "max": Fold.max, "min": Fold.min, "mul": Fold.mul}
_MOST_SPLIT_RESULTS = 4096  # each thread holds all results while the terms are split
_TILES_PER_THREAD = 4  # so that an odd one out costs little
_LEAST_ROW = 1024  # adjacent results, for a thread to stream whole pages of their terms


class ReductionSolver(Solver[Reduction]):
    """A tile has about `tile` results. `split` says what the threads share out: the tiles, or every result's terms."""

    id = "reduction"
    problem_type = Reduction

    def applies(self, problem: Reduction, target: Target) -> bool:
        return _walk(problem).box_count <= MAX_BOXES

    def space(self, problem: Reduction, target: Target) -> Space:
        results = math.prod(problem.dst_shape)
        return {
            "threads": thread_counts(target),
            "tile": sizes_up_to((1, 4, 16, 64, 256, 1024, 4096), results),
            "split": ("results", "terms") if results <= _MOST_SPLIT_RESULTS else ("results",),
        }

    def default(self, problem: Reduction, target: Target) -> Config:
        threads, space = default_threads(problem, target), self.space(problem, target)
        share = math.prod(problem.dst_shape) / (threads * _TILES_PER_THREAD)
        too_few = share < (1 if _term_loops(problem)[-1].strides == (1,) else _LEAST_ROW / _TILES_PER_THREAD)
        split_terms = threads > 1 and too_few and "terms" in space["split"]
        tile = largest_within(space["tile"], math.inf if split_terms or threads == 1 else share)
        return {"threads": threads, "tile": tile, "split": "terms" if split_terms else "results"}

    def plan(self, problem: Reduction, target: Target, config: Config) -> Plan:
        threads, algorithm, loops = int(config["threads"]), problem.algorithm, _term_loops(problem)
        is_norm, squares = algorithm in NORMS, problem.p == 2
        params = ReductionParams(
            threads=threads,
            fold=(Fold.add_square if squares else Fold.add_magnitude) if is_norm else _FOLDS[algorithm],
            divisor=problem.terms if algorithm == "mean" else 1,
            addend=problem.epsilon if algorithm.endswith("_sum") else 0,
            least=problem.epsilon if algorithm.endswith("_max") else -math.inf,
            root=is_norm and squares and "power_p" not in algorithm,
            boxes=pointwise_params(problem, [_walk(problem)], threads, int(config["tile"]), width=64).boxes,
            term_counts=[loop.trips for loop in loops],
            term_strides=[loop.strides[0] for loop in loops],
            split_terms=config["split"] == "terms",
        )
        return padded_plan(problem, target, params)


def _walk(problem: Reduction) -> Walk:
    """Over the first term of each result, in src's memory order."""
    operands = Operand.whole(problem, "src"), Operand.whole(problem, "dst")
    return Walk.over(problem.dst_shape, operands, post_op_steps(problem))


def _term_loops(problem: Reduction) -> tuple[Loop, ...]:
    """No reduced axis is blocked, so one result's terms are a single box."""
    ranges = [range(size // kept) for size, kept in zip(problem.src_shape, problem.dst_shape, strict=True)]
    (box,) = boxes([Operand.whole(problem, "src").axes], ranges)
    return box.loops or (Loop(1, (0,)),)
