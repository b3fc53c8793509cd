"""What the solvers that are bound by memory share: tiles of rows by columns, and sums down long columns."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from tunery.native.gpu.builder import SCRATCH, Axis, Builder
from tunery.native.gpu.hardware import units, warp_size
from tunery.native.gpu.indexing import Loops, View, dense_view, in_memory_order, view
from tunery.native.gpu.lowering import coordinates_of, loops_over
from tunery.native.gpu.programs import AddParts, Epilogue, Launch
from tunery.native.gpu.solver import GpuSolver
from tunery.native.solver import P, Space, closest
from tunery.primitives.problem import Tensors, TensorSpec
from tunery.primitives.results import Config, Value
from tunery.primitives.target import Hardware, Target

PARTS = f"{SCRATCH} parts"
MERGE_WARPS = 4
_WIDEST = 16384
_LINE = 64  # elements: those of a cache line or two
_MOST_PARTS = 1024
_MERGE_ELEMENTS = 4096


@dataclass(frozen=True)
class Table:
    """A tensor's elements as rows and columns. With `dense_rows`, those of a row lie side by side in memory."""

    rows: Loops
    columns: Loops
    dense_rows: bool

    @property
    def height(self) -> int:
        return math.prod(self.rows.values())

    @property
    def width(self) -> int:
        return math.prod(self.columns.values())


def table_of(tensor: View, loops: Loops, across: Sequence[str]) -> Table:
    """The loops named in `across` make the columns."""
    ordered = in_memory_order({loop: size for loop, size in loops.items() if size != 1}, [tensor])
    rows = {loop: size for loop, size in ordered.items() if loop not in across}
    columns = {loop: size for loop, size in ordered.items() if loop in across}
    return Table(rows, columns, dense_rows=bool(columns) and list(ordered)[-1] in columns)


def table_along(spec: TensorSpec, axis: int) -> Table:
    loops = loops_over(spec.shape)
    return table_of(plain_view("", spec), loops, [list(loops)[axis]])


def plain_view(name: str, spec: TensorSpec, first_axis: int = 0) -> View:
    """Indexed by the loops of `loops_over`, of a tensor with `first_axis` more axes in front."""
    return view(name, spec, coordinates_of(loops_over((1,) * first_axis + spec.shape))[first_axis:])


def power_of_two(size: int) -> int:
    """The least that holds `size`."""
    return 1 << max(size - 1, 0).bit_length()


class StreamingSolver(GpuSolver[P]):
    """A tile is `width` columns, and as many rows as give each thread `elements` elements."""

    @abstractmethod
    def table(self, problem: P) -> Table: ...

    def tensors(self, problem: P) -> Tensors:
        return problem.tensors

    def sums_along_rows(self, problem: P) -> bool:
        return False

    def sums_down_columns(self, problem: P) -> bool:
        return False

    def usual_elements(self, problem: P) -> int:
        return 16

    def space(self, problem: P, target: Target) -> Space:
        widest = min(power_of_two(self.table(problem).width), _WIDEST if self.sums_along_rows(problem) else 1024)
        space: dict[str, Sequence[Value]] = {
            "width": [1 << power for power in range(widest.bit_length())],
            "elements": (4, 8, 16, 32),
            "warps": (1, 2, 4, 8, 16),
        }
        return space | ({"waves": (1, 2, 4, 8)} if self.sums_down_columns(problem) else {})

    def conflict(self, problem: P, target: Target, config: Config) -> str | None:
        return (
            "the tile is less than one row" if _tile_elements(target.hardware, config) < int(config["width"]) else None
        )

    def default(self, problem: P, target: Target) -> Config:
        table, space = self.table(problem), self.space(problem, target)
        config: dict[str, Value] = {"elements": self.usual_elements(problem), "warps": 4}
        room = _tile_elements(target.hardware, config)
        if not self.sums_along_rows(problem):
            even = math.gcd(table.width, _LINE)
            width = 1 if not table.dense_rows else even if even >= 16 else _LINE
        elif not table.dense_rows:
            width = room // min(power_of_two(table.height), _LINE)
        else:
            config["warps"] = 8 if table.width > room else 4
            width = _tile_elements(target.hardware, config)
        return config | {"width": closest(space["width"], width)} | ({"waves": 4} if "waves" in space else {})

    def starts(self, problem: P, target: Target) -> Sequence[Config]:
        """The default, and its neighbours in each parameter."""
        default, space = self.default(problem, target), self.space(problem, target)
        configs = [default]
        for name, values in space.items():
            at = values.index(default[name])
            configs += [{**default, name: values[index]} for index in (at + 1, at - 1) if 0 <= index < len(values)]
        return [config for config in configs if not self.conflict(problem, target, config)]


def _tile_elements(hardware: Hardware, config: Config) -> int:
    return int(config["warps"]) * warp_size(hardware) * int(config["elements"])


def tile_axes(table: Table, hardware: Hardware, config: Config, widest: int = _WIDEST) -> tuple[Axis, Axis]:
    """A tile is never twice the table's size, so what is one value for each row or column is stored just once."""
    width = min(int(config["width"]), widest, power_of_two(table.width))
    height = min(_tile_elements(hardware, config) // width, power_of_two(table.height))
    return Axis(table.rows, height), Axis(table.columns, width)


class ColumnSums:
    """Sums down a table's columns in two launches. `first` describes the one that leaves parts, and `second` the other.

    There is a sum for each index of `matrices`, which have programs of their own, and of `each`, which share one.
    """

    def __init__(
        self, tensors: Tensors, table: Table, hardware: Hardware, config: Config, matrices: Loops, each: Loops
    ) -> None:
        rows, columns = tile_axes(table, hardware, config, _LINE if table.dense_rows else _WIDEST)
        side_by_side = math.prod(matrices.values()) * columns.tiles
        wanted = min(max(units(hardware) * int(config["waves"]) // side_by_side, 1), _MOST_PARTS)
        run = -(-rows.tiles // wanted)
        parts = -(-rows.tiles // run)
        self.rows_per_part = run * rows.tile
        loops = {**each, **matrices, "part": parts, **table.columns}
        tensors = {**tensors, PARTS: TensorSpec((math.prod(loops.values()),), "f32")}
        self._parts, self._columns = dense_view(PARTS, loops), columns
        self._by_part = Axis({"part": parts, "row of part": self.rows_per_part}, rows.tile)
        self.first = Builder(tensors, matrices, Axis(table.rows, rows.tile, parts * run), columns, run)
        height = power_of_two(parts)
        width = min(_MERGE_ELEMENTS // height, 32, power_of_two(table.width))
        self.second = Builder(tensors, matrices, Axis({"part": parts}, height), Axis(table.columns, width))

    def part(self, indices: Loops) -> Epilogue:
        """Where the first launch leaves one of the sums of `each`."""
        return Epilogue((), self.first.access(self._parts.at(indices), self._by_part, self._columns))

    def parts(self, indices: Loops) -> View:
        return self._parts.at(indices)

    def add_up(self, results: Sequence[tuple[Loops, View]]) -> Launch:
        """The second launch, for plain sums. Each result comes with its indices of `each`."""
        sources = tuple(self.second.tile(self.parts(indices)) for indices, _ in results)
        stores = tuple(self.second.store(result, whole=False) for _, result in results)
        return self.second.launch(AddParts(self.second.tiling(), sources, stores), MERGE_WARPS)
