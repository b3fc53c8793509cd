"""Reorder, concat, split and activations with post-ops: each is a few walks of one kernel."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator

from tunery.native.params.steps import Combine, StepParams
from tunery.native.plan import NativePlan
from tunery.native.post_ops import step_params
from tunery.native.solver import P, Plan, Solver, Space, thread_counts
from tunery.native.solvers.streaming import default_threads
from tunery.native.solvers.walks import MAX_BOXES, Operand, Step, Walk, padding_walks, pointwise_params, post_op_steps
from tunery.primitives.attributes import Activation
from tunery.primitives.eltwise import Eltwise
from tunery.primitives.layouts import parse_layout
from tunery.primitives.movement import Concat, Reorder, Split
from tunery.primitives.results import Config
from tunery.primitives.target import Target


class _Pointwise(Solver[P]):
    @abstractmethod
    def walks(self, problem: P) -> Iterator[Walk]: ...

    def applies(self, problem: P, target: Target) -> bool:
        specs = problem.tensors.values()
        if not any(spec.shape and parse_layout(spec.layout, len(spec.shape)).blocks for spec in specs):
            return True  # each walk is one box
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
            *post_op_steps(problem),
            *quantize(Combine.div, "dst", "scales"),
            *quantize(Combine.add, "dst", "zero_points"),
        ]
        yield Walk.over(problem.shape, (Operand.whole(problem, "dst"), Operand.whole(problem, "src")), steps)


class EltwiseChainSolver(_Pointwise[Eltwise]):
    id = "eltwise_chain"
    problem_type = Eltwise

    def applies(self, problem: Eltwise, target: Target) -> bool:
        return bool(problem.post_ops) and super().applies(problem, target)

    def default(self, problem: Eltwise, target: Target) -> Config:
        return {**super().default(problem, target), "threads": default_threads(problem, target, effort=4)}

    def walks(self, problem: Eltwise) -> Iterator[Walk]:
        activation = Activation(problem.algorithm, problem.alpha, problem.beta)
        steps = [(step_params(activation), None), *post_op_steps(problem)]
        yield Walk.over(problem.shape, (Operand.whole(problem, "dst"), Operand.whole(problem, "src")), steps)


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
            yield Walk.over(
                shape, (dst.starting_at(problem.axis, start), Operand.whole(problem, f"src_{index}")), steps
            )


class SplitSolver(_Pointwise[Split]):
    id = "split"
    problem_type = Split

    def walks(self, problem: Split) -> Iterator[Walk]:
        src = Operand.whole(problem, "src")
        starts = itertools.accumulate(problem.sizes, initial=0)
        for (name, spec), start in zip(problem.outputs.items(), starts, strict=False):
            yield Walk.over(spec.shape, (Operand.whole(problem, name), src.starting_at(problem.axis, start)), [])
