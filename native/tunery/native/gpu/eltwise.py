"""Activations and their gradients."""

from dataclasses import replace

from tunery.native.gpu.hardware import warp_size
from tunery.native.gpu.launches import eltwise_launch
from tunery.native.gpu.programs import Launch
from tunery.native.gpu.solver import GpuSolver
from tunery.native.solver import Space
from tunery.primitives.dtypes import TYPE_BYTES
from tunery.primitives.eltwise import Eltwise
from tunery.primitives.layouts import ANY
from tunery.primitives.problem import Tensors
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_VECTOR_BYTES = 16


class GpuEltwise(GpuSolver[Eltwise]):
    """Each thread takes `vectors` loads of 16 bytes."""

    id = "gpu_eltwise"
    problem_type = Eltwise

    def tensors(self, problem: Eltwise) -> Tensors:
        return {n: replace(s, layout=problem.layout) if s.layout == ANY else s for n, s in problem.tensors.items()}

    def space(self, problem: Eltwise, target: Target) -> Space:
        return {"warps": (2, 4, 8), "vectors": (1, 2, 4)}

    def default(self, problem: Eltwise, target: Target) -> Config:
        return {"warps": 4, "vectors": 1}

    def launches(self, problem: Eltwise, target: Target, config: Config) -> list[Launch]:
        warps = int(config["warps"])
        block = warps * warp_size(target.hardware) * int(config["vectors"]) * _VECTOR_BYTES // TYPE_BYTES[problem.type]
        return [eltwise_launch(problem, self.tensors(problem), block, warps)]
