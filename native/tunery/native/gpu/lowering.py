"""Writes each contraction, in each direction, as matrix products whose operands are never gathered in memory."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tunery.native.contraction.layouts import layout_choices, resolve_layouts
from tunery.native.gpu.indexing import Linear, Loops, View, broadcast_view, in_memory_order, view
from tunery.primitives.contraction import Contraction
from tunery.primitives.conv import Conv
from tunery.primitives.layouts import ANY, CHANNELS_LAST, PLAIN, canonical_layout, is_layout
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.problem import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD, Tensors
from tunery.primitives.window import Window

# The left factor, the right one and the result.
_ROLES = {
    FORWARD: ("src", "weights", "dst"),
    BACKWARD_DATA: ("diff_dst", "weights", "diff_src"),
    BACKWARD_WEIGHTS: ("diff_dst", "src", "diff_weights"),
}
MOST_TAPS_UNROLLED = 7


@dataclass(frozen=True)
class Gemm:
    """result[matrices, rows, columns] = the sum over `depth` of left * right. No `left` stands for ones.

    The loops in `unrolled` belong to no axis. One program runs through all of them, and loads what they share once.
    """

    left: View | None
    right: View
    result: View
    matrices: Loops
    rows: Loops
    columns: Loops
    depth: Loops
    unrolled: Loops = field(default_factory=dict)

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(math.prod(loops.values()) for loops in (self.matrices, self.rows, self.columns, self.depth))

    @property
    def factors(self) -> tuple[View, ...]:
        return (self.left, self.right) if self.left else (self.right,)

    def divided(self, loop: str, size: int, inner: str) -> "Gemm":
        """`loop` counts blocks of `size`. The caller finds a place for `inner`, which counts within one."""

        def blocks(loops: Loops) -> Loops:
            return {name: -(-count // size) if name == loop else count for name, count in loops.items()}

        views = (
            self.left and self.left.divided(loop, size, inner),
            self.right.divided(loop, size, inner),
            self.result.divided(loop, size, inner),
        )
        axes = blocks(self.matrices), blocks(self.rows), blocks(self.columns), blocks(self.depth)
        return Gemm(*views, *axes, self.unrolled)


@dataclass(frozen=True)
class WindowAxis:
    """One spatial axis of a convolution or a pooling. `wide` indexes its source and `narrow` its destination."""

    loops: Loops
    wide: Linear
    narrow: Linear
    tap: Linear
    gap: Linear | None = None  # no tap reaches an element where this is not 0


@functools.lru_cache(maxsize=256)
def resolved_tensors(problem: Contraction) -> Tensors:
    """No layout is `any` here. Weights run along the reduction as src does, which int8 and tf32 units need."""
    layouts = resolve_layouts(problem, layout_choices(problem)[0])
    if problem.weights_layout == ANY and "weights" in layouts and not isinstance(problem, InnerProduct):
        shape = problem.shapes["weights"]
        if isinstance(problem, Matmul):
            plain = canonical_layout(PLAIN, shape)
            layouts["weights"] = plain[:-2] + plain[-1] + plain[-2]
        elif not is_layout(layouts[(left := _ROLES[problem.direction][0])], PLAIN, problem.tensors[left].shape):
            layouts["weights"] = CHANNELS_LAST
    return {name: replace(spec, layout=layouts[name]) for name, spec in problem.tensors.items()}


def phase_count(problem: Contraction) -> int:
    """Into how many interleaved lattices, each with taps of its own, a stride divides the result."""
    return math.prod(problem.stride) if isinstance(problem, Conv) and _scatters(problem) else 1


@functools.lru_cache(maxsize=256)
def lower(problem: Contraction, phases_apart: bool = False) -> tuple[Gemm, ...]:
    """One product, or one for each phase."""
    tensors = resolved_tensors(problem)
    if isinstance(problem, Conv):
        return convolve(problem, tensors, phases_apart)
    if isinstance(problem, Matmul):
        loops = loops_over(problem.dst_shape)
        *batch, row, column = coordinates_of(loops)
        inner = Linear({"depth": 1})
        coordinates = {"src": [*batch, row, inner], "weights": [*batch, inner, column], "dst": [*batch, row, column]}
        loops["depth"] = problem.reduction
    else:
        loops = loops_over(problem.shapes["src"]) | {"out": problem.shapes["dst"][1]}
        image, *features, out = coordinates_of(loops)
        coordinates = {"src": [image, *features], "weights": [out, *features], "dst": [image, out]}
    views = (broadcast_view(n, tensors[n], coordinates[n.removeprefix("diff_")]) for n in _ROLES[problem.direction])
    return (_gemm(loops, *views),)


def convolve(problem: Conv, tensors: Tensors, phases_apart: bool) -> tuple[Gemm, ...]:
    return tuple(
        _convolution(problem, tensors, axes) for axes in window_axes(problem, _scatters(problem), phases_apart)
    )


def in_strips(gemm: Gemm, axis: int, length: int) -> Gemm:
    """Unrolls a convolution's taps along one spatial axis, and `length` neighbouring places on it."""
    place, taps = f"place{axis}", (f"tap{axis}", f"turn{axis}")
    loops = {**gemm.matrices, **gemm.rows, **gemm.columns, **gemm.depth}
    unrolled = {tap: loops[tap] for tap in taps if 1 < loops.get(tap, 1) <= MOST_TAPS_UNROLLED}
    if length > 1 and place in loops:
        gemm, unrolled = gemm.divided(place, length, "in strip"), {"in strip": length, **unrolled}

    def rest(loops: Loops) -> Loops:
        return {loop: size for loop, size in loops.items() if loop not in unrolled and size != 1}

    return replace(gemm, rows=rest(gemm.rows), columns=rest(gemm.columns), depth=rest(gemm.depth), unrolled=unrolled)


@dataclass(frozen=True)
class Unrolled:
    """The distinct tiles of a product's unrolled loops. Each result has the numbers of the factors of its products."""

    lefts: list[View]
    rights: list[View]
    results: list[View]
    products: list[list[tuple[int, int]]]


def unroll(gemm: Gemm) -> Unrolled:
    """The results come in the order of the unrolled loops that index them."""

    def number(views: list[View], whole: View | None, indices: Loops) -> int:
        if whole is None:
            return 0
        if (tile := whole.at(indices)) not in views:
            views.append(tile)
        return views.index(tile)

    found = Unrolled([], [], [], [])
    for values in itertools.product(*map(range, gemm.unrolled.values())):
        indices = dict(zip(gemm.unrolled, values, strict=True))
        result = number(found.results, gemm.result, indices)
        if result == len(found.products):
            found.products.append([])
        factors = number(found.lefts, gemm.left, indices), number(found.rights, gemm.right, indices)
        found.products[result].append(factors)
    return found


def bias_gradient(problem: Contraction) -> Gemm:
    """A row of ones times diff_dst."""
    tensors = resolved_tensors(problem)
    loops = loops_over(problem.shapes["dst"])
    coordinates = coordinates_of(loops)
    right = view("diff_dst", tensors["diff_dst"], coordinates)
    return _gemm(loops, None, right, view("diff_bias", tensors["diff_bias"], coordinates[1:2]))


def elementwise(name: str, tensors: Tensors) -> tuple[Loops, View]:
    """A tensor's elements in the order of its memory."""
    loops = loops_over(tensors[name].shape)
    result = view(name, tensors[name], coordinates_of(loops))
    return in_memory_order({loop: size for loop, size in loops.items() if size > 1}, [result]), result


def loops_over(shape: Sequence[int]) -> dict[str, int]:
    return {f"axis{axis}": size for axis, size in enumerate(shape)}


def coordinates_of(loops: Loops) -> list[Linear]:
    return [Linear({loop: 1}) for loop in loops]


def _gemm(loops: Loops, left: View | None, right: View, result: View) -> Gemm:
    """The tensors that a loop indexes decide which axis of the product it belongs to."""
    axes: dict[str, dict[str, int]] = {"matrices": {}, "rows": {}, "columns": {}, "depth": {}}
    for loop, size in loops.items():
        shared = left is not None and left.uses(loop)
        kept = ("matrices" if shared else "columns") if right.uses(loop) else "rows"
        if size != 1:
            axes[kept if result.uses(loop) else "depth"][loop] = size
    guides = [each for each in (left, right, result) if each]
    users = ([each for each in guides if any(map(each.uses, axis))] or guides for axis in axes.values())
    return Gemm(left, right, result, *map(in_memory_order, axes.values(), users))


def _scatters(problem: Conv) -> bool:
    return problem.direction == (FORWARD if problem.transposed else BACKWARD_DATA)


def window_axes(problem: Window, scatters: bool, phases_apart: bool) -> Iterator[tuple[WindowAxis, ...]]:
    """For each phase. A problem that `scatters` writes the wide side."""
    wide, narrow = (problem.output, problem.input) if problem.transposed else (problem.input, problem.output)
    choices = []
    for axis, geometry in enumerate(
        zip(problem.kernel, problem.stride, problem.dilation, problem.padding, strict=True)
    ):
        if scatters:
            choices.append(list(_scattering(axis, wide[axis], phases_apart, *geometry)))
        else:
            choices.append([_gathering(axis, narrow[axis], *geometry)])
    return itertools.product(*choices)


def _gathering(axis: int, outputs: int, kernel: int, stride: int, dilation: int, padding: int) -> WindowAxis:
    place, tap = f"place{axis}", f"tap{axis}"
    wide = Linear({place: stride, tap: dilation}, -padding)
    return WindowAxis({place: outputs, tap: kernel}, wide, Linear({place: 1}), Linear({tap: 1}))


def _scattering(
    axis: int, size: int, apart: bool, kernel: int, stride: int, dilation: int, padding: int
) -> Iterator[WindowAxis]:
    """Solves wide = narrow * stride + tap * dilation - padding for narrow, with no division left in the kernel.

    Taps that are `period` apart reach the same lattice. With tap = turn * period + phase and g = stride / period,
    wide = place * stride + phase * dilation + gap - padding, where narrow = place - turn * dilation / g and gap < g.
    """
    place, turn, phase, gap = (f"{name}{axis}" for name in ("place", "turn", "phase", "gap"))
    common = math.gcd(stride, dilation)
    period = stride // common
    free = {phase: 1, gap: 1} if apart else {phase: period, gap: common}
    for first_phase, first_gap in itertools.product(range(period), range(common)) if apart else [(0, 0)]:
        shift = Linear({phase: dilation, gap: 1}, first_phase * dilation + first_gap - padding)
        least, most = shift.ends(free)
        first, last = -(most // stride), (size - 1 - least) // stride
        turns = 0 if first_gap else len(range(first_phase, kernel, period))
        if first <= last:
            yield WindowAxis(
                {place: last - first + 1, turn: turns, **free},
                wide=Linear({place: stride, **shift.coefficients}, first * stride + shift.constant),
                narrow=Linear({place: 1, turn: -dilation // common}, first),
                tap=Linear({turn: period, phase: 1}, first_phase),
                gap=Linear({gap: 1}),
            )


def _convolution(problem: Conv, tensors: Tensors, windows: Sequence[WindowAxis]) -> Gemm:
    inward, outward = problem.in_channels // problem.groups, problem.out_channels // problem.groups
    loops = {"image": problem.batch, "group": problem.groups, "in": inward, "out": outward}
    for window in windows:
        loops |= window.loops
    wide, narrow = [window.wide for window in windows], [window.narrow for window in windows]
    image, out_channel = Linear({"image": 1}), Linear({"group": outward, "out": 1})
    coordinates: Mapping[str, list[Linear]] = {
        "src": [image, Linear({"group": inward, "in": 1}), *(narrow if problem.transposed else wide)],
        "weights": [out_channel, Linear({"in": 1}), *(window.tap for window in windows)],
        "dst": [image, out_channel, *(wide if problem.transposed else narrow)],
    }
    left, right, result = (view(n, tensors[n], coordinates[n.removeprefix("diff_")]) for n in _ROLES[problem.direction])
    gaps = tuple((window.gap, 1, 0) for window in windows if window.gap)
    return _gemm(loops, left, replace(right, axes=right.axes + gaps), result)
