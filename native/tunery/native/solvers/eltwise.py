"""Activations and their gradients, without post-ops."""

from tunery.native.machine import isa_of
from tunery.native.params.dtype import DType
from tunery.native.params.eltwise import EltwiseParams, Pass
from tunery.native.post_ops import activation_params
from tunery.native.solver import Plan, Solver, Space, thread_counts
from tunery.native.solvers.streaming import default_threads, padded_plan
from tunery.primitives.eltwise import Eltwise
from tunery.primitives.problem import FORWARD
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_SMOOTH = ("logistic", "tanh", "gelu_erf", "gelu_tanh", "swish")


class EltwiseSolver(Solver[Eltwise]):
    """`method="table"` works to bf16's precision from tables in registers. `prefetch` is in bytes."""

    id = "eltwise"
    problem_type = Eltwise

    def applies(self, problem: Eltwise, target: Target) -> bool:
        return not problem.post_ops

    def space(self, problem: Eltwise, target: Target) -> Space:
        large = problem.nbytes > target.hardware.l2_bytes
        return {
            "threads": thread_counts(target),
            "method": ("table", "formula") if _has_table(problem, target) else ("formula",),
            "stores": ("cached", "streaming") if large and target.hardware.isa != "portable" else ("cached",),
            "prefetch": (0, 512, 4096) if large else (0,),
        }

    def default(self, problem: Eltwise, target: Target) -> Config:
        space = self.space(problem, target)
        uncached = problem.nbytes > max(target.hardware.l3_bytes, target.threads * target.hardware.l2_bytes)
        return {
            "threads": default_threads(problem, target, effort=2 if problem.algorithm in _SMOOTH else 1),
            "method": space["method"][0],
            "stores": space["stores"][-1 if uncached else 0],
            "prefetch": 4096 if uncached else 0,
        }

    def plan(self, problem: Eltwise, target: Target, config: Config) -> Plan:
        (output,) = problem.outputs.values()
        backward = Pass.backward_from_dst if problem.from_dst else Pass.backward
        params = EltwiseParams(
            threads=int(config["threads"]),
            activation=activation_params(problem.algorithm, problem.alpha, problem.beta),
            direction=Pass.forward if problem.direction == FORWARD else backward,
            type=DType[problem.type],
            bytes=output.nbytes,
            table=config["method"] == "table",
            streaming=config["stores"] == "streaming",
            prefetch=int(config["prefetch"]),
        )
        return padded_plan(problem, target, params)


def _has_table(problem: Eltwise, target: Target) -> bool:
    tabulated = problem.algorithm in _SMOOTH and (problem.algorithm != "swish" or problem.alpha == 1)
    return tabulated and problem.type == "bf16" and not problem.from_dst and isa_of(target).lanes == 16
