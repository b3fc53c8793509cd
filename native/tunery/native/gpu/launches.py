"""Turns a lowered problem and its tile sizes into kernel launches."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from tunery.native.gpu.indexing import Linear, Loops, View, broadcast_view, view
from tunery.native.gpu.lowering import Gemm, elementwise
from tunery.native.gpu.programs import Access, Bound, Epilogue, Finish, Formula, Launch, Multiply, Step, Term, Tiling
from tunery.primitives.attributes import Activation, Binary
from tunery.primitives.eltwise import Eltwise
from tunery.primitives.problem import FORWARD, Problem, Tensors, TensorSpec

SCRATCH = "scratch"
WIDE_ELEMENTS = 2**31 - 2**24  # from here on offsets take 64 bits; the margin is for the tiles that overhang
_FINISH_TILE = (16, 32)
_INDEX = (Term(1, 0, 1),)


@dataclass(frozen=True)
class Blocking:
    """A config's numbers. They are named as its parameters are."""

    dot: str
    tile_m: int
    tile_n: int
    tile_k: int
    warps: int
    stages: int
    split: int = 1
    sum: str = "two_pass"
    band: int = 1
    mfma: int = 0


@dataclass(frozen=True)
class _Axis:
    """The loops that an index counts through, and how far tiles take that index."""

    loops: Loops
    tile: int
    least_tiles: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.loops.values())

    @property
    def tiles(self) -> int:
        return max(-(-self.size // self.tile), self.least_tiles)

    @property
    def overhangs(self) -> bool:
        return self.tiles * self.tile > self.size


class _Builder:
    """Describes one launch, and gives each tensor that it touches a slot."""

    def __init__(self, tensors: Tensors, matrices: Loops, rows: _Axis, columns: _Axis) -> None:
        self._tensors, self._matrices, self._rows, self._columns = tensors, matrices, rows, columns
        self._names: list[str] = []

    @property
    def slots(self) -> tuple[tuple[str, str, int], ...]:
        return tuple((name, self._tensors[name].type, self._tensors[name].nbytes) for name in self._names)

    @property
    def count(self) -> int:
        return math.prod(self._matrices.values()) * self._rows.tiles * self._columns.tiles

    def tiling(self, band: int = 1, depth: int = 0) -> Tiling:
        rows, columns = self._rows, self._columns
        largest = max(depth, rows.size, columns.size, *(math.prod(spec.shape) for spec in self._tensors.values()))
        return Tiling(rows.tile, columns.tile, rows.tiles, columns.tiles, band, largest >= WIDE_ELEMENTS)

    def access(self, tensor: View, down: _Axis, across: _Axis, whole: bool = True) -> Access:
        """Unless `whole`, a tensor that is the same along an axis is not masked there, and so loads as a vector."""
        loops = self._matrices, down.loops, across.loops
        edges = _edges(*(axis if whole or any(map(tensor.uses, axis.loops)) else None for axis in (down, across)))
        return Access(self._slot(tensor.name), tensor.offset.formula(*loops), tensor.bounds(*loops) + edges)

    def scalar(self, name: str) -> Access | None:
        return Access(self._slot(name), Formula()) if name in self._tensors else None

    def scratch(self) -> Access:
        rows, columns = self._rows, self._columns
        offset = Formula(0, (Term(1, 0, rows.size * columns.size),), (Term(1, 0, columns.size),), _INDEX)
        return Access(self._slot(SCRATCH), offset, _edges(rows, columns))

    def epilogue(self, problem: Problem, result: View) -> Epilogue:
        return Epilogue(tuple(self._steps(problem, result)), self.access(result, self._rows, self._columns))

    def _steps(self, problem: Problem, result: View) -> Iterator[Step]:
        def binaries(*pairs: tuple[str, str]) -> Iterator[Step]:
            for algorithm, name in pairs:
                if name in problem.inputs:
                    operand = self._beside(problem, name, result)
                    yield Step("binary", algorithm, self.access(operand, self._rows, self._columns, whole=False))

        if isinstance(problem, Eltwise):
            kind = "activation" if problem.direction == FORWARD else "slope_from_dst" if problem.from_dst else "slope"
            yield Step(kind, problem.algorithm, None, problem.alpha, problem.beta)
            yield from binaries(("mul", "diff_dst"))
        yield from binaries(("mul", "src_scales"), ("mul", "weights_scales"), ("add", "bias"))
        operands = (f"post_{index}" for index in itertools.count())
        for post_op in getattr(problem, "post_ops", ()):
            if isinstance(post_op, Activation):
                yield Step("activation", post_op.algorithm, None, post_op.alpha, post_op.beta, post_op.scale)
            elif isinstance(post_op, Binary):
                yield from binaries((post_op.algorithm, next(operands)))
            else:
                old = self.access(result, self._rows, self._columns)
                yield Step("sum", post_op.dtype or "", old, float(post_op.zero_point), scale=post_op.scale)
        yield from binaries(("div", "dst_scales"), ("add", "dst_zero_points"))

    def _beside(self, problem: Problem, name: str, result: View) -> View:
        """An operand that is indexed like the result. One with fewer axes has a value per channel, or a single one."""
        spec, coordinates = self._tensors[name], [coordinate for coordinate, _, _ in result.axes]
        if len(spec.shape) == len(coordinates) and not name.endswith(("_scales", "_zero_points")):
            return broadcast_view(name, spec, coordinates)
        channel = coordinates[-1 if problem.op == "matmul" else 1]
        return view(name, spec, [channel if size > 1 else Linear() for size in spec.shape])

    def _slot(self, name: str) -> int:
        if name not in self._names:
            self._names.append(name)
        return self._names.index(name)


def _edges(down: _Axis | None, across: _Axis | None) -> tuple[Bound, ...]:
    edges = ((down, Formula(down=_INDEX)), (across, Formula(across=_INDEX)))
    return tuple(Bound(formula, axis.size) for axis, formula in edges if axis and axis.overhangs)


def steps_per_part(depth: int, tile_k: int, split: int) -> int:
    return -(-depth // (tile_k * split))


def gemm_launches(problem: Problem, tensors: Tensors, gemm: Gemm, blocking: Blocking) -> list[Launch]:
    """A split product leaves its parts in the scratch tensor, or adds them up there, for a second launch to finish."""
    matrices, rows, columns, depth = gemm.sizes
    steps = steps_per_part(depth, blocking.tile_k, blocking.split)
    split = -(-depth // (steps * blocking.tile_k)) if steps else 1
    atomic = split > 1 and blocking.sum == "atomic"
    sums = "s32" if blocking.dot == "s8" else "f32"
    # Atomics can go straight to a result that needs no second pass, unless other launches write to it too.
    result = tensors[gemm.result.name]
    bare = len(problem.inputs) == 2 and not getattr(problem, "post_ops", ()) and result.type == sums
    direct = split == 1 or (atomic and bare and matrices * rows * columns == math.prod(result.shape))
    parts = 1 if atomic else split
    if not direct:
        tensors = {**tensors, SCRATCH: TensorSpec((parts * matrices * rows * columns,), sums)}

    down, across = _Axis(gemm.rows, blocking.tile_m), _Axis(gemm.columns, blocking.tile_n)
    inward = _Axis(gemm.depth, blocking.tile_k, steps * split)
    first = _Builder(tensors, gemm.matrices, down, across)
    multiply = Multiply(
        first.tiling(blocking.band, depth),
        left=first.access(gemm.left, down, inward) if gemm.left else None,
        right=first.access(gemm.right, inward, across),
        dot=blocking.dot,
        depth=blocking.tile_k,
        steps=steps,
        split=split,
        atomic=atomic,
        left_shift=128 if gemm.left and tensors[gemm.left.name].type == "u8" else 0,
        left_zero_point=first.scalar("src_zero_points"),
        epilogue=first.epilogue(problem, gemm.result) if direct else Epilogue((), first.scratch()),
    )
    zeroed = (gemm.result.name if direct else SCRATCH) if atomic else None
    launch = Launch(multiply, first.count * split, first.slots, blocking.warps, blocking.stages, blocking.mfma, zeroed)
    if direct:
        return [launch]
    second = _Builder(tensors, gemm.matrices, *map(_Axis, (gemm.rows, gemm.columns), _FINISH_TILE))
    finish = Finish(second.tiling(), second.scratch(), parts, second.epilogue(problem, gemm.result))
    return [launch, Launch(finish, second.count, second.slots, warps=4)]


def eltwise_launch(problem: Eltwise, tensors: Tensors, block: int, warps: int) -> Launch:
    """The tensor is one long row."""
    loops, result = elementwise(next(iter(problem.outputs)), tensors)
    row, columns = _Axis({}, 1), _Axis(loops, block)
    builder = _Builder(tensors, {}, row, columns)
    source = builder.access(View(next(iter(problem.inputs)), result.axes), row, columns)
    finish = Finish(builder.tiling(), source, 1, builder.epilogue(problem, result))
    return Launch(finish, builder.count, builder.slots, warps)
