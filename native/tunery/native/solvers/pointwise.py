"""Reorder, concat, split and activations with post-ops: each is a few walks of one kernel."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace

from tunery.native.params.steps import Combine, StepParams
from tunery.native.plan import NativePlan
from tunery.native.post_ops import step_params
from tunery.native.solver import P, Plan, Solver, Space, thread_counts
from tunery.native.solvers.streaming import default_threads
from tunery.native.solvers.walks import Operand, Walk, padding_walks, pointwise_params
from tunery.primitives.attributes import Activation, Binary, Sum
from tunery.primitives.eltwise import Eltwise
from tunery.primitives.movement import Concat, Reorder, Split
from tunery.primitives.results import Config
from tunery.primitives.target import Target

# Only blocks that do not divide one another, on several axes at once, come near this.
MAX_BOXES = 1 << 16

Step = tuple[StepParams, Operand | None]


class _Pointwise(Solver[P]):
    @abstractmethod
    def walks(self, problem: P) -> Iterator[Walk]: ...

    def applies(self, problem: P, target: Target) -> bool:
        return sum(walk.box_count for walk in self.walks(problem)) <= MAX_BOXES

    def space(self, problem: P, target: Target) -> Space:
        return {"threads": thread_counts(target), "tile": (256, 512, 1024, 2048, 4096), "width": (16, 32, 64)}

    def default(self, problem: P, target: Target) -> Config:
        cache_line = 64 // next(iter(problem.outputs.values())).dtype.itemsize
        return {"threads": default_threads(problem, target), "tile": 2048, "width": cache_line}

    def plan(self, problem: P, target: Target, config: Config) -> Plan:
        walks = [*self.walks(problem), *padding_walks(problem)]
        sizes = (int(config[name]) for name in ("threads", "tile", "width"))
        return NativePlan(problem, target, pointwise_params(problem, walks, *sizes))


class ReorderSolver(_Pointwise[Reorder]):
    id = "reorder"
    problem_type = Reorder

    def walks(self, problem: Reorder) -> Iterator[Walk]:
        def quantize(combine: Combine, tensor: str, parameters: str) -> list[Step]:
            entries = (entry for entry in getattr(problem, parameters) if entry.tensor == tensor)
            name = f"{tensor}_{parameters}"
            step = StepParams(combine=combine)
            return [(step, Operand.broadcast(problem, name, entry.mask, problem.shape)) for entry in entries]

        steps = [
            *quantize(Combine.sub, "src", "zero_points"),
            *quantize(Combine.mul, "src", "scales"),
            *_post_op_steps(problem),
            *quantize(Combine.div, "dst", "scales"),
            *quantize(Combine.add, "dst", "zero_points"),
        ]
        yield _walk(problem.shape, Operand.whole(problem, "dst"), Operand.whole(problem, "src"), steps)


class EltwiseChainSolver(_Pointwise[Eltwise]):
    id = "eltwise_chain"
    problem_type = Eltwise

    def applies(self, problem: Eltwise, target: Target) -> bool:
        return bool(problem.post_ops) and super().applies(problem, target)

    def default(self, problem: Eltwise, target: Target) -> Config:
        return {**super().default(problem, target), "threads": default_threads(problem, target, effort=4)}

    def walks(self, problem: Eltwise) -> Iterator[Walk]:
        steps = [_activation_step(Activation(problem.algorithm, problem.alpha, problem.beta)), *_post_op_steps(problem)]
        yield _walk(problem.shape, Operand.whole(problem, "dst"), Operand.whole(problem, "src"), steps)


class ConcatSolver(_Pointwise[Concat]):
    id = "concat"
    problem_type = Concat

    def walks(self, problem: Concat) -> Iterator[Walk]:
        dst = Operand.whole(problem, "dst")
        starts = itertools.accumulate((shape[problem.axis] for shape in problem.shapes), initial=0)
        for index, (shape, start) in enumerate(zip(problem.shapes, starts, strict=False)):
            steps: list[Step] = []
            if (scale := f"src_{index}_scales") in problem.inputs:
                steps.append((StepParams(combine=Combine.mul), Operand.broadcast(problem, scale, 0, shape)))
            yield _walk(shape, dst.starting_at(problem.axis, start), Operand.whole(problem, f"src_{index}"), steps)


class SplitSolver(_Pointwise[Split]):
    id = "split"
    problem_type = Split

    def walks(self, problem: Split) -> Iterator[Walk]:
        src = Operand.whole(problem, "src")
        starts = itertools.accumulate(problem.sizes, initial=0)
        for (name, spec), start in zip(problem.outputs.items(), starts, strict=False):
            yield _walk(spec.shape, Operand.whole(problem, name), src.starting_at(problem.axis, start), [])


def _walk(shape: tuple[int, ...], dst: Operand, src: Operand, steps: list[Step]) -> Walk:
    operands = (dst, src, *(operand for _, operand in steps if operand))
    return Walk(tuple(map(range, shape)), operands, tuple(params for params, _ in steps))


def _activation_step(activation: Activation) -> Step:
    return step_params(activation), None


def _post_op_steps(problem: Eltwise | Reorder) -> Iterator[Step]:
    names = (name for name in problem.inputs if name.startswith("post_"))
    for post_op in problem.post_ops:
        if isinstance(post_op, Binary):
            yield step_params(post_op), Operand.broadcast(problem, next(names), post_op.mask, problem.shape)
        elif isinstance(post_op, Sum):
            dst = Operand.whole(problem, "dst")
            yield step_params(post_op), replace(dst, type=post_op.dtype or dst.type)
        else:
            yield _activation_step(post_op)
