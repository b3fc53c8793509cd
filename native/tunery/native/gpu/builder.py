"""Describes a launch: its tiles, and how each of its tensors is addressed."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from tunery.native.gpu.indexing import Linear, Loops, View, broadcast_view, view
from tunery.native.gpu.programs import Access, Bound, Epilogue, Formula, Launch, Program, Step, Term, Tiling
from tunery.primitives.attributes import Activation, Binary
from tunery.primitives.eltwise import Eltwise
from tunery.primitives.problem import FORWARD, Problem, Tensors

SCRATCH = "scratch"  # a tensor whose name starts so belongs to the call
WIDE_ELEMENTS = 2**31 - 2**24  # from here on offsets take 64 bits; the margin is for the tiles that overhang
_INDEX = (Term(1, 0, 1),)


@dataclass(frozen=True)
class Axis:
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


class Builder:
    """Describes one launch, and gives each tensor that it touches a slot. A program takes a `run` of rows' tiles."""

    def __init__(self, tensors: Tensors, matrices: Loops, rows: Axis, columns: Axis, run: int = 1) -> None:
        self._tensors, self._matrices, self._rows, self._columns, self._run = tensors, matrices, rows, columns, run
        self._names: list[str] = []

    @property
    def slots(self) -> tuple[tuple[str, str, int], ...]:
        return tuple((name, self._tensors[name].type, self._tensors[name].nbytes) for name in self._names)

    def launch(self, program: Program, warps: int, matrices: int | None = None) -> Launch:
        """`matrices` is 1 for a program that runs through them itself."""
        matrices = matrices or math.prod(self._matrices.values())
        return Launch(program, matrices * program.tiling.down * program.tiling.across, self.slots, warps)

    def tiling(self, band: int = 1, depth: int = 0) -> Tiling:
        rows, columns = self._rows, self._columns
        largest = max(depth, rows.size, columns.size, *(math.prod(spec.shape) for spec in self._tensors.values()))
        wide = largest >= WIDE_ELEMENTS
        return Tiling(rows.tile, columns.tile, rows.tiles // self._run, columns.tiles, band, wide, self._run)

    def access(self, tensor: View, down: Axis, across: Axis, whole: bool = True) -> Access:
        """Unless `whole`, a tensor that is the same along an axis is not masked there, and so loads as a vector."""
        loops = self._matrices, down.loops, across.loops
        edges = edges_of(*(axis if whole or any(map(tensor.uses, axis.loops)) else None for axis in (down, across)))
        return Access(self._slot(tensor.name), tensor.offset.formula(*loops), tensor.bounds(*loops) + edges)

    def tile(self, tensor: View, whole: bool = True) -> Access:
        return self.access(tensor, self._rows, self._columns, whole)

    def store(self, result: View, whole: bool = True) -> Epilogue:
        return Epilogue((), self.tile(result, whole))

    def scalar(self, name: str) -> Access | None:
        return Access(self._slot(name), Formula()) if name in self._tensors else None

    def scratch(self, first_matrix: int = 0) -> Access:
        rows, columns = self._rows, self._columns
        offset = Formula(
            first_matrix * rows.size * columns.size,
            (Term(1, 0, rows.size * columns.size),),
            (Term(1, 0, columns.size),),
            _INDEX,
        )
        return Access(self._slot(SCRATCH), offset, edges_of(rows, columns))

    def epilogue(self, problem: Problem, result: View) -> Epilogue:
        return Epilogue(tuple(self._steps(problem, result)), self.tile(result))

    def _steps(self, problem: Problem, result: View) -> Iterator[Step]:
        def binaries(*pairs: tuple[str, str]) -> Iterator[Step]:
            for algorithm, name in pairs:
                if name in problem.inputs:
                    operand = self._beside(problem, name, result)
                    yield Step("binary", algorithm, self.tile(operand, whole=False))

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
                old = self.tile(result)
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


def edges_of(down: Axis | None, across: Axis | None) -> tuple[Bound, ...]:
    edges = ((down, Formula(down=_INDEX)), (across, Formula(across=_INDEX)))
    return tuple(Bound(formula, axis.size) for axis, formula in edges if axis and axis.overhangs)
