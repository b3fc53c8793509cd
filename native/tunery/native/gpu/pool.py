"""Pooling and its gradient."""

import math
from dataclasses import dataclass, replace

from tunery.native.gpu import programs
from tunery.native.gpu.builder import SCRATCH, Builder
from tunery.native.gpu.indexing import Linear, Loops, View, view
from tunery.native.gpu.lowering import window_axes
from tunery.native.gpu.programs import Epilogue, Launch, Step
from tunery.native.gpu.streaming import StreamingSolver, Table, table_of, tile_axes
from tunery.primitives.pool import Pool
from tunery.primitives.problem import FORWARD, Tensors, TensorSpec
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_BETWEEN = f"{SCRATCH} for each window"


@dataclass(frozen=True)
class _Windows:
    """`table` has an element for each result, which takes `steps`. `wide` indexes src, and `narrow` dst."""

    table: Table
    steps: Loops
    wide: list[Linear]
    narrow: list[Linear]
    tap: Linear  # its number in the window
    reached: tuple[tuple[Linear, int, int], ...]  # axes without a stride, outside of which no tap joins the two


class GpuPool(StreamingSolver[Pool]):
    """Backward, each element gathers from the windows that hold it, so nothing is added atomically.

    A launch before that finds each window's largest element or, if padding is left out of an average, its share.
    """

    id = "gpu_pool"
    problem_type = Pool

    def table(self, problem: Pool) -> Table:
        return _windows(problem, scatters=problem.direction != FORWARD).table

    def usual_elements(self, problem: Pool) -> int:
        return 8

    def launches(self, problem: Pool, target: Target, config: Config) -> list[Launch]:
        takes_max, tensors = problem.algorithm == "max", problem.tensors
        if problem.direction == FORWARD:
            return [_pool(problem, tensors, target, config, "max" if takes_max else "mean", "dst")]
        if not takes_max and _counts_padding(problem):
            return [_unpool(problem, tensors, target, config, "diff_dst", 1 / math.prod(problem.kernel))]
        choice = "u8" if math.prod(problem.kernel) <= 256 else "s32"
        tensors = {**tensors, _BETWEEN: replace(tensors["diff_dst"], type=choice if takes_max else "f32")}
        return [
            _pool(problem, tensors, target, config, "argmax" if takes_max else "share", _BETWEEN),
            _unpool(problem, tensors, target, config, "diff_dst" if takes_max else _BETWEEN, 1.0),
        ]


def _counts_padding(problem: Pool) -> bool:
    """Whether every window has the kernel's size."""
    return problem.algorithm == "avg_include_padding" or max(problem.padding + problem.padding_end) <= 0


def _source(problem: Pool) -> TensorSpec:
    return problem.tensors["src" if problem.direction == FORWARD else "diff_src"]


def _windows(problem: Pool, scatters: bool) -> _Windows:
    (axes,) = window_axes(problem, scatters, phases_apart=False)
    loops = {"image": problem.batch, "channel": problem.channels}
    tap: dict[str, int] = {}
    for axis, size in zip(axes, problem.kernel, strict=True):
        loops |= axis.loops
        tap = {loop: step * size for loop, step in tap.items()} | dict(axis.tap.coefficients)
    leading = [Linear({"image": 1}), Linear({"channel": 1})]
    wide, narrow = leading + [axis.wide for axis in axes], leading + [axis.narrow for axis in axes]
    reached = [(axis.tap, size, 0) for axis, size in zip(axes, problem.kernel, strict=True)]
    reached += [(axis.gap, 1, 0) for axis in axes if axis.gap]
    steps = {loop: size for loop, size in loops.items() if loop.startswith(("tap", "turn"))}
    places = {loop: size for loop, size in loops.items() if loop not in steps}
    table = table_of(view("", _source(problem), wide), places, ["channel"])
    return _Windows(
        table, {loop: size for loop, size in steps.items() if size > 1}, wide, narrow, Linear(tap), tuple(reached)
    )


def _pool(problem: Pool, tensors: Tensors, target: Target, config: Config, result: str, output: str) -> Launch:
    windows = _windows(problem, scatters=False)
    builder = Builder(tensors, windows.steps, *tile_axes(windows.table, target.hardware, config))
    source = builder.tile(view("diff_src" if result == "share" else "src", _source(problem), windows.wide))
    steps = []
    if result == "share":
        steps.append(Step("binary", "mul", builder.tile(view("diff_dst", tensors["diff_dst"], windows.narrow))))
    epilogue = Epilogue(tuple(steps), builder.tile(view(output, tensors[output], windows.narrow)))
    program = programs.Pool(
        builder.tiling(), source, math.prod(problem.kernel), result, _counts_padding(problem), epilogue
    )
    return builder.launch(program, int(config["warps"]), matrices=1)


def _unpool(problem: Pool, tensors: Tensors, target: Target, config: Config, source: str, scale: float) -> Launch:
    windows = _windows(problem, scatters=True)
    rows, columns = tile_axes(windows.table, target.hardware, config)
    builder = Builder(tensors, windows.steps, rows, columns)

    def of_each_window(name: str) -> programs.Access:
        return builder.tile(View(name, view(name, tensors[name], windows.narrow).axes + windows.reached))

    program = programs.Unpool(
        builder.tiling(),
        of_each_window(source),
        math.prod(windows.steps.values()),
        scale,
        of_each_window(_BETWEEN) if problem.algorithm == "max" else None,
        windows.tap.formula(windows.steps, rows.loops, columns.loops),
        builder.store(view("diff_src", tensors["diff_src"], windows.wide)),
    )
    return builder.launch(program, int(config["warps"]), matrices=1)
