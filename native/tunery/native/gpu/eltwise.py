"""Activations and their gradients."""

from dataclasses import replace

from tunery.native.gpu.builder import Axis, Builder
from tunery.native.gpu.hardware import warp_size
from tunery.native.gpu.indexing import View
from tunery.native.gpu.lowering import elementwise
from tunery.native.gpu.programs import Finish, Launch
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
    """The tensor is one long row, of which each thread takes `vectors` loads of 16 bytes."""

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
        tensors = self.tensors(problem)
        loops, result = elementwise(next(iter(problem.outputs)), tensors)
        builder = Builder(tensors, {}, Axis({}, 1), Axis(loops, block))
        source = builder.tile(View(next(iter(problem.inputs)), result.axes))
        return [builder.launch(Finish(builder.tiling(), source, 1, builder.epilogue(problem, result)), warps)]
