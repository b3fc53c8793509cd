"""Convolution with one input channel in each group, on the vector units."""

import math
from collections.abc import Sequence
from dataclasses import replace

from tunery.native.gpu.builder import Builder
from tunery.native.gpu.launches import bias_gradient_launches
from tunery.native.gpu.lowering import Gemm, Unrolled, convolve, in_strips, lower, phase_count, resolved_tensors, unroll
from tunery.native.gpu.programs import Correlate, Epilogue, Launch, Panel, Product, Slide, Total
from tunery.native.gpu.streaming import ColumnSums, StreamingSolver, Table, table_of, tile_axes
from tunery.native.solver import Space
from tunery.primitives.conv import Conv
from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.primitives.layouts import ANY, PLAIN, canonical_layout
from tunery.primitives.problem import BACKWARD_WEIGHTS, Tensors
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_CHANNELS = ("group", "in", "out")
_STRIPS = (1, 2, 4, 7)
_MAX_PHASES_APART = 8
_MOST_SUMS = 128  # in one thread


class GpuDepthwise(StreamingSolver[Conv]):
    """A tile is positions by channels. Each of its elements stands for a `strip` of neighbours, which share loads."""

    id = "gpu_depthwise"
    problem_type = Conv

    def applies(self, problem: Conv, target: Target) -> bool:
        floats = problem.src_type in FLOAT_TYPES and problem.weights_type in FLOAT_TYPES
        plain = floats and not problem.scales and not problem.zero_points
        return 1 < problem.groups == problem.in_channels and plain and super().applies(problem, target)

    def cost(self, problem: Conv, target: Target) -> float:
        """The matrix units use one row or column of each tile, unless a channel has many outputs."""
        return problem.out_channels / problem.groups / 16

    def tensors(self, problem: Conv) -> Tensors:
        """Weights in `any` have their channels last."""
        tensors = resolved_tensors(problem)
        if problem.weights_layout != ANY or "weights" not in problem.inputs:
            return tensors
        letters = canonical_layout(PLAIN, (2,) * len(tensors["weights"].shape))
        return {**tensors, "weights": replace(tensors["weights"], layout=letters[1:] + letters[0])}

    def table(self, problem: Conv) -> Table:
        return _table(problem, lower(problem)[0])

    def sums_down_columns(self, problem: Conv) -> bool:
        return problem.direction == BACKWARD_WEIGHTS

    def usual_elements(self, problem: Conv) -> int:
        """One load of 16 bytes."""
        return 16 // next(iter(problem.inputs.values())).dtype.itemsize

    def space(self, problem: Conv, target: Target) -> Space:
        row = (problem.input if problem.transposed else problem.output)[-1]
        whole = self.sums_down_columns(problem)  # what lies beyond a row's end would be added in
        return {**super().space(problem, target), "strip": [s for s in _STRIPS if s <= row and not (whole and row % s)]}

    def conflict(self, problem: Conv, target: Target, config: Config) -> str | None:
        if int(config["elements"]) * (int(config["strip"]) + min(problem.kernel[-1], _STRIPS[-1])) > _MOST_SUMS:
            return "the strip does not fit in registers"
        return super().conflict(problem, target, config)

    def default(self, problem: Conv, target: Target) -> Config:
        strips = self.space(problem, target)["strip"] if self.table(problem).dense_rows else [1]
        longest = 4 if problem.kernel[-1] <= 3 else 2
        return {**super().default(problem, target), "strip": max(strip for strip in strips if int(strip) <= longest)}

    def launches(self, problem: Conv, target: Target, config: Config) -> list[Launch]:
        tensors = self.tensors(problem)
        # Apart, all of a tile has the same weights. But in a plain layout each phase would store single elements.
        apart = self.table(problem).dense_rows and 1 < phase_count(problem) <= _MAX_PHASES_APART
        gemms = [
            in_strips(gemm, len(problem.input) - 1, int(config["strip"])) for gemm in convolve(problem, tensors, apart)
        ]
        if not self.sums_down_columns(problem):
            return [_slide(problem, tensors, gemm, target, config) for gemm in gemms]
        bias = bias_gradient_launches(problem, tensors, target.hardware, mfma=0)
        return [*_correlate(problem, tensors, gemms[0], target, config), *bias]


def _table(problem: Conv, gemm: Gemm) -> Table:
    """The elements of the result or, for the weights' gradient, the terms of its sums."""
    kept = {**gemm.matrices, **gemm.rows, **gemm.columns}
    if problem.direction != BACKWARD_WEIGHTS:
        return table_of(gemm.result, kept, _CHANNELS)
    channels = {loop: size for loop, size in kept.items() if loop in _CHANNELS}
    return table_of(gemm.factors[0], {**gemm.depth, **channels}, _CHANNELS)


def _totals(tiles: Unrolled, width: int, epilogues: Sequence[Epilogue]) -> tuple[Total, ...]:
    return tuple(
        Total(tuple(Product(*pair) for pair in pairs), Panel(width), epilogue)
        for pairs, epilogue in zip(tiles.products, epilogues, strict=True)
    )


def _slide(problem: Conv, tensors: Tensors, gemm: Gemm, target: Target, config: Config) -> Launch:
    # Where the phases are together some taps do not exist. Their zero weights must not meet an infinity.
    image, weights = gemm.factors
    taps = tuple((coordinate, size, 0) for coordinate, size, _ in weights.axes[2:])
    tiles = unroll(replace(gemm, left=replace(image, axes=image.axes + taps)))
    rows, columns = tile_axes(_table(problem, gemm), target.hardware, config)
    builder = Builder(tensors, gemm.depth, rows, columns)
    program = Slide(
        builder.tiling(),
        tuple(map(builder.tile, tiles.lefts)),
        tuple(builder.tile(each, whole=False) for each in tiles.rights),
        _totals(tiles, columns.tile, [builder.epilogue(problem, result) for result in tiles.results]),
        steps=math.prod(gemm.depth.values()),
    )
    return builder.launch(program, int(config["warps"]), matrices=1)


def _correlate(problem: Conv, tensors: Tensors, gemm: Gemm, target: Target, config: Config) -> list[Launch]:
    tiles = unroll(gemm)
    taps = {loop: size for loop, size in {**gemm.rows, **gemm.columns}.items() if loop not in _CHANNELS}
    each = [{"result": index} for index in range(len(tiles.results))]
    sums = ColumnSums(tensors, _table(problem, gemm), target.hardware, config, taps, {"result": len(each)})
    first, tiling = sums.first, sums.first.tiling()
    lefts, rights = tuple(map(first.tile, tiles.lefts)), tuple(map(first.tile, tiles.rights))
    program = Correlate(tiling, lefts, rights, _totals(tiles, tiling.width, list(map(sums.part, each))))
    return [first.launch(program, int(config["warps"])), sums.add_up(list(zip(each, tiles.results, strict=True)))]
