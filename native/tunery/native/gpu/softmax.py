"""Softmax and its gradient, along any axis."""

from dataclasses import replace

from tunery.native.gpu import programs
from tunery.native.gpu.builder import Builder
from tunery.native.gpu.streaming import StreamingSolver, Table, plain_view, table_along, tile_axes
from tunery.primitives.eltwise import Softmax
from tunery.primitives.problem import FORWARD
from tunery.primitives.results import Config
from tunery.primitives.target import Target


class GpuSoftmax(StreamingSolver[Softmax]):
    """A program takes whole rows."""

    id = "gpu_softmax"
    problem_type = Softmax

    def table(self, problem: Softmax) -> Table:
        return table_along(next(iter(problem.inputs.values())), problem.axis)

    def sums_along_rows(self, problem: Softmax) -> bool:
        return True

    def launches(self, problem: Softmax, target: Target, config: Config) -> list[programs.Launch]:
        rows, columns = tile_axes(self.table(problem), target.hardware, config)
        builder = Builder(problem.tensors, {}, rows, columns)
        inputs = {name: builder.tile(plain_view(name, spec)) for name, spec in problem.inputs.items()}
        (store,) = (builder.store(plain_view(name, spec)) for name, spec in problem.outputs.items())
        tiling, chunks = replace(builder.tiling(), across=1), columns.tiles
        program: programs.Program
        if problem.direction == FORWARD:
            program = programs.Softmax(tiling, inputs["src"], chunks, problem.log, problem.dst_type == "f32", store)
        else:
            program = programs.SoftmaxGradient(tiling, inputs["dst"], inputs["diff_dst"], chunks, problem.log, store)
        return [builder.launch(program, int(config["warps"]))]
