"""What comes before attention: the rotary embedding, and appending to a cache.

A model plans these anew for every length, so they avoid the general walks over layouts.
"""

from tunery.native.params.attention import AppendParams, HeadStrides, RotaryParams
from tunery.native.params.dtype import DType
from tunery.native.plan import NativePlan
from tunery.native.solver import Plan, Solver, Space, thread_counts
from tunery.native.solvers.streaming import default_threads
from tunery.primitives.dtypes import TYPE_BYTES
from tunery.primitives.heads import TOKENS_FIRST, has_whole_rows
from tunery.primitives.layouts import is_layout, parse_layout
from tunery.primitives.movement import Concat
from tunery.primitives.problem import TensorSpec
from tunery.primitives.results import Config
from tunery.primitives.rotary import Rotary
from tunery.primitives.target import Target


def head_strides(spec: TensorSpec) -> HeadStrides:
    strides, stride = [0] * 4, TYPE_BYTES[spec.type]
    for axis in reversed(parse_layout(spec.layout, 4).order):
        if spec.shape[axis] > 1:
            strides[axis] = stride
            stride *= spec.shape[axis]
    return HeadStrides(batch=strides[0], head=strides[1], token=strides[2])


class RotarySolver(Solver[Rotary]):
    id = "rotary"
    problem_type = Rotary

    def space(self, problem: Rotary, target: Target) -> Space:
        return {"threads": thread_counts(target)}

    def default(self, problem: Rotary, target: Target) -> Config:
        return {"threads": default_threads(problem, target)}

    def plan(self, problem: Rotary, target: Target, config: Config) -> Plan:
        batch, heads, tokens, width = problem.shape
        params = RotaryParams(
            threads=int(config["threads"]),
            type=DType[problem.type],
            batch=batch,
            heads=heads,
            tokens=tokens,
            width=width,
            src=head_strides(problem.inputs["src"]),
            angles=head_strides(problem.inputs["cos"]),
            dst=head_strides(problem.outputs["dst"]),
        )
        return NativePlan(problem, target, params)


class AppendSolver(Solver[Concat]):
    """Adds tokens to a cache that has them outermost. A `src_0` that starts at dst's own address is not touched."""

    id = "append"
    problem_type = Concat

    def applies(self, problem: Concat, target: Target) -> bool:
        if len(problem.shapes) != 2 or len(problem.shapes[0]) != 4 or problem.axis != 2:
            return False
        return (
            problem.src_type == problem.dst_type
            and not problem.scales
            and is_layout(problem.dst_layout, TOKENS_FIRST, problem.dst_shape)
            and is_layout(problem.src_layouts[0], TOKENS_FIRST, problem.shapes[0])
            and has_whole_rows(problem.src_layouts[1], problem.shapes[1])
        )

    def cost(self, problem: Concat, target: Target) -> float:
        return 0.5

    def space(self, problem: Concat, target: Target) -> Space:
        return {"threads": thread_counts(target)}

    def default(self, problem: Concat, target: Target) -> Config:
        return {"threads": default_threads(problem, target)}

    def plan(self, problem: Concat, target: Target, config: Config) -> Plan:
        batch, heads, tokens, width = problem.shapes[1]
        row_bytes = width * TYPE_BYTES[problem.src_type]
        params = AppendParams(
            threads=int(config["threads"]),
            old_bytes=problem.shapes[0][2] * batch * heads * row_bytes,
            batch=batch,
            heads=heads,
            tokens=tokens,
            row_bytes=row_bytes,
            src=head_strides(problem.inputs["src_1"]),
        )
        return NativePlan(problem, target, params)
