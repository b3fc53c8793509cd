"""Turns a lowered product and its tile sizes into kernel launches."""

import math
from collections.abc import Sequence
from dataclasses import replace

from tunery.native.gpu.blocking import PIECES, Blocking, steps_per_part
from tunery.native.gpu.boxes import box_of, in_boxes
from tunery.native.gpu.builder import SCRATCH, Axis, Builder
from tunery.native.gpu.hardware import units
from tunery.native.gpu.indexing import Linear, View, dense_view
from tunery.native.gpu.lowering import Gemm, bias_gradient, unroll
from tunery.native.gpu.programs import (
    Access,
    Cut,
    Descriptor,
    Epilogue,
    Factor,
    Finish,
    Launch,
    Multiply,
    MultiplyPieces,
    Product,
    Program,
    Total,
)
from tunery.primitives.contraction import Contraction
from tunery.primitives.errors import InvalidConfig
from tunery.primitives.problem import Tensors, TensorSpec
from tunery.primitives.target import Hardware

_FINISH_TILE = (16, 32)
_CUT_TILE = 2048
_PLANE_GRAIN = 64  # elements: each piece of a tensor starts a cache line


def reordered(gemm: Gemm, blocking: Blocking) -> Gemm:
    """Only a descriptor needs boxes along the axes that stay the same from step to step."""
    if blocking.loads == "descriptors":
        gemm = in_boxes(gemm, "rows", blocking.tile_m, dense=True)
        gemm = in_boxes(gemm, "columns", blocking.panels[0].width, dense=True)
    return (
        gemm if blocking.loads == "runs" else in_boxes(gemm, "depth", blocking.tile_k, blocking.loads == "descriptors")
    )


def gemm_launches(problem: Contraction, tensors: Tensors, gemm: Gemm, blocking: Blocking) -> list[Launch]:
    """A split product leaves its parts in the scratch tensor, or adds them up there, for a second launch to finish.

    Raises InvalidConfig if it needs a tensor descriptor that cannot be made.
    """
    gemm = reordered(gemm, blocking)
    kept = {loop: size for loop, size in gemm.unrolled.items() if gemm.result.uses(loop)}
    matrices, rows, columns, depth = gemm.sizes
    elements = math.prod(kept.values()) * matrices * rows * columns
    steps = steps_per_part(depth, blocking.tile_k, blocking.split)
    split = -(-depth // (steps * blocking.tile_k)) if steps else 1
    atomic = split > 1 and blocking.sum == "atomic"
    sums = "s32" if blocking.dot == "s8" else "f32"
    # Atomics can go straight to a result that needs no second pass, unless other launches write to it too.
    result = tensors[gemm.result.name]
    bare = len(problem.inputs) == 2 and not problem.post_ops and result.type == sums
    direct = split == 1 or (atomic and bare and elements == math.prod(result.shape))
    parts = 1 if atomic else split
    tensors = {**tensors, **piece_tensors(tensors, gemm, blocking)}
    if not direct:
        tensors[SCRATCH] = TensorSpec((parts * elements,), sums)

    first = _ProductBuilder(tensors, gemm, replace(blocking, split=split), steps, atomic)
    epilogues = [
        first.epilogue(problem, each) if direct else Epilogue((), first.scratch(index * matrices * parts))
        for index, each in enumerate(first.unrolled.results)
    ]
    program = first.multiply_pieces(epilogues[0]) if blocking.dot in PIECES else first.multiply(epilogues)
    launch = first.launch(program, blocking.warps)
    launch = replace(
        launch,
        count=launch.count * split // blocking.turns,
        stages=blocking.stages,
        mfma=blocking.mfma,
        zeroed=(gemm.result.name if direct else SCRATCH) if atomic else None,
        descriptors=first.descriptors,
    )
    if direct:
        return [launch]
    second = Builder(
        tensors, {**kept, **gemm.matrices}, Axis(gemm.rows, _FINISH_TILE[0]), Axis(gemm.columns, _FINISH_TILE[1])
    )
    finish = Finish(second.tiling(), second.scratch(), parts, second.epilogue(problem, gemm.result))
    return [launch, second.launch(finish, warps=4)]


class _ProductBuilder(Builder):
    def __init__(self, tensors: Tensors, gemm: Gemm, blocking: Blocking, steps: int, atomic: bool) -> None:
        super().__init__(tensors, gemm.matrices, Axis(gemm.rows, blocking.tile_m), Axis(gemm.columns, blocking.tile_n))
        self.unrolled = unroll(gemm)
        self._gemm, self._blocking, self._steps_per_part, self._atomic = gemm, blocking, steps, atomic
        self._inward = Axis(gemm.depth, blocking.tile_k, steps * blocking.split)
        self._descriptors: dict[int, Descriptor] = {}

    @property
    def descriptors(self) -> tuple[Descriptor, ...]:
        """The left factor's, then one for each panel."""
        return tuple(descriptor for _, descriptor in sorted(self._descriptors.items()))

    def multiply(self, epilogues: Sequence[Epilogue]) -> Program:
        blocking, unrolled, left = self._blocking, self.unrolled, self._gemm.left
        rights: list[Factor] = []
        totals: list[Total] = []
        lefts = tuple(map(self._left, unrolled.lefts))
        for number, panel in enumerate(blocking.panels):
            for pairs, epilogue in zip(unrolled.products, epilogues, strict=True):
                totals.append(Total(tuple(Product(a, len(rights) + b) for a, b in pairs), panel, epilogue))
            rights += [Factor(self._right(each, number), panel) for each in unrolled.rights]
        return Multiply(
            self.tiling(blocking.band, self._inward.size),
            lefts,
            tuple(rights),
            tuple(totals),
            dot=blocking.dot,
            depth=blocking.tile_k,
            steps=self._steps_per_part,
            split=blocking.split,
            atomic=self._atomic,
            turns=blocking.turns,
            left_shift=128 if left and self._tensors[left.name].type == "u8" else 0,
            left_zero_point=self.scalar("src_zero_points"),
        )

    def multiply_pieces(self, epilogue: Epilogue) -> Program:
        blocking, (left, right) = self._blocking, self._gemm.factors
        left_pieces, right_pieces = self._pieces(left), self._pieces(right)
        return MultiplyPieces(
            self.tiling(blocking.band, self._inward.size),
            left=self.access(left, self._rows, self._inward) if left_pieces else self._left(left),
            right=self.access(right, self._inward, self._columns) if right_pieces else self._right(right),
            left_pieces=tuple(map(self._left, left_pieces)),
            right_pieces=tuple(map(self._right, right_pieces)),
            pieces=PIECES[blocking.dot],
            depth=blocking.tile_k,
            steps=self._steps_per_part,
            split=blocking.split,
            atomic=self._atomic,
            epilogue=epilogue,
        )

    def _pieces(self, factor: View) -> list[View]:
        """Those in memory."""
        name = _pieces_name(factor.name)
        count, plane = self._tensors[name].shape if name in self._tensors else (0, 0)
        return [View(name, ((Linear(constant=piece), count, plane), *factor.axes)) for piece in range(count)]

    def _left(self, tensor: View) -> Access:
        return self._factor(tensor, self._rows, self._inward, 0)

    def _right(self, tensor: View, panel: int = 0) -> Access:
        width = self._blocking.panels[panel].width
        across = Axis(self._columns.loops, width, self._columns.tiles * self._columns.tile // width)
        return self._factor(tensor, self._inward, across, 1 + panel)

    def _factor(self, tensor: View, down: Axis, across: Axis, descriptor: int) -> Access:
        access = replace(self.access(tensor, down, across), hoisted=self._blocking.loads != "runs")
        if self._blocking.loads != "descriptors":
            return access
        found = box_of(tensor, self._tensors[tensor.name].type, self._matrices, down, across, descriptor)
        if found is None or self._descriptors.setdefault(descriptor, found[1]) != found[1]:
            raise InvalidConfig("a tile is not an aligned box of its tensor")
        return replace(access, box=found[0])


def _pieces_name(factor: str) -> str:
    return f"{SCRATCH} pieces of {factor}"


def piece_tensors(tensors: Tensors, gemm: Gemm, blocking: Blocking) -> Tensors:
    """For each factor that is cut ahead, its pieces one after another, each laid out as the factor is."""
    found = {}
    for factor, ahead in zip(gemm.factors, blocking.is_cut_ahead, strict=False):
        if ahead:
            plane = -(-math.prod(tensors[factor.name].shape) // _PLANE_GRAIN) * _PLANE_GRAIN
            found[_pieces_name(factor.name)] = TensorSpec((PIECES[blocking.dot], plane), "bf16")
    return found


def cut_launches(tensors: Tensors, gemm: Gemm, blocking: Blocking) -> list[Launch]:
    stored, launches = piece_tensors(tensors, gemm, blocking), []
    for factor in gemm.factors:
        if (name := _pieces_name(factor.name)) in stored:
            count, plane = stored[name].shape
            elements = {"element": math.prod(tensors[factor.name].shape)}
            builder = Builder({**tensors, **stored}, {}, Axis({}, 1), Axis(elements, _CUT_TILE))
            source, planes = dense_view(factor.name, elements), dense_view(name, {"piece": count, "element": plane})
            pieces = tuple(builder.tile(planes.at({"piece": piece})) for piece in range(count))
            launches.append(builder.launch(Cut(builder.tiling(), builder.tile(source), pieces), warps=4))
    return launches


def bias_gradient_launches(problem: Contraction, tensors: Tensors, hardware: Hardware, mfma: int) -> list[Launch]:
    if "diff_bias" not in problem.outputs:
        return []
    gemm = bias_gradient(problem)
    _, _, columns, depth = gemm.sizes
    split = max(min(2 * units(hardware) // -(-columns // 64), depth // 256), 1)
    return gemm_launches(
        problem, tensors, gemm, Blocking(problem.dst_type, 16, 64, 32, 4, 2, split, mfma=min(mfma, 16))
    )
