"""Matmul, inner product and convolution on the matrix units."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import ClassVar

from tunery.native.gpu.blocking import PIECES, Blocking, blocking_of, gemms_of, shared_bytes, steps_per_part, work_of
from tunery.native.gpu.hardware import INTERPRETER, has_descriptors, warp_size
from tunery.native.gpu.launches import bias_gradient_launches, cut_launches, gemm_launches, reordered
from tunery.native.gpu.lowering import MOST_TAPS_UNROLLED, lower, phase_count, resolved_tensors
from tunery.native.gpu.programs import Launch
from tunery.native.gpu.ranking import COARSE_SPLITS, Ranking
from tunery.native.gpu.solver import GpuSolver
from tunery.native.solver import Space
from tunery.primitives.contraction import Contraction
from tunery.primitives.conv import Conv
from tunery.primitives.errors import InvalidConfig
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.problem import BACKWARD_WEIGHTS, Tensors
from tunery.primitives.results import Config, Value
from tunery.primitives.target import Hardware, Target

_TILES = (16, 32, 64, 128, 256)
_TILES_OF_TWO_PANELS = (96, 192, 384)
_SPLITS = sorted({*COARSE_SPLITS, *(step << power for power in range(6) for step in (9, 11, 13, 15))})
_STRIPS = (2, 3, 4, 7)
_TURNS = (1, 2, 3, 4, 6, 8, 12, 16)
_MAX_PHASES_APART = 8
_MAX_SCRATCH_BYTES = 512 << 20


class _GemmSolver(GpuSolver[Contraction]):
    """The parameters are explained in docs/gpu.md."""

    revision = 3
    added_parameters: ClassVar[Config] = {"loads": "runs", "strip": 1, "turns": 1, "cut_ahead": "none"}

    def applies(self, problem: Contraction, target: Target) -> bool:
        return super().applies(problem, target) and _quantization_fits(problem)

    def tensors(self, problem: Contraction) -> Tensors:
        return resolved_tensors(problem)

    def space(self, problem: Contraction, target: Target) -> Space:
        hardware = target.hardware
        _, rows, columns, depth = lower(problem)[0].sizes
        depths = _covering(_TILES[1:] if problem.is_integer else _TILES[:-1], depth)
        unordered = problem.accumulation in ("relaxed", "any") or problem.is_integer
        dots = _dots(problem, hardware)
        shifted = problem.src_type == "u8" or "src_zero_points" in problem.inputs
        panelled = () if shifted else tuple(tile for tile in _TILES_OF_TWO_PANELS if tile < columns * 3 / 2)
        space: dict[str, Sequence[Value]] = {
            "dot": dots,
            "tile_m": _covering(_TILES, rows),
            "tile_n": sorted(_covering(_TILES, columns) + panelled),
            "tile_k": depths,
            "warps": (1, 2, 4, 8),
            "stages": (1, 2, 3) if hardware.device == "hip" else (1, 2, 3, 4, 5),
            "split": tuple(split for split in _SPLITS if (split - 1) * depths[0] < depth),
            "sum": ("two_pass", "atomic") if unordered else ("two_pass",),
            "band": (1, 8),
            "loads": ("runs", "boxes", "descriptors") if has_descriptors(hardware) else ("runs", "boxes"),
            "strip": _strips(problem),
            "turns": _TURNS,
            "cut_ahead": ("none", "right", "both") if "f32" in dots else ("none",),
        }
        if hardware.isa.startswith("gfx9"):
            space["mfma"] = (16, 32)
        if 1 < phase_count(problem) <= _MAX_PHASES_APART:
            space["phases"] = ("apart", "together")
        return space

    def conflict(self, problem: Contraction, target: Target, config: Config) -> str | None:
        hardware, blocking = target.hardware, blocking_of(config)
        return (
            _conflict_of_pieces(problem, blocking)
            or _conflict_of_tile(problem, hardware, blocking)
            or _conflict_of_split(problem, blocking)
            or _conflict_of_turns(problem, blocking)
            or _conflict_of_loads(problem, blocking)
        )

    def default(self, problem: Contraction, target: Target) -> Config:
        return dict(_ranking(self, problem, target).cautious[0])

    def starts(self, problem: Contraction, target: Target) -> Sequence[Config]:
        return _ranking(self, problem, target).starts

    def launches(self, problem: Contraction, target: Target, config: Config) -> list[Launch]:
        blocking, tensors = blocking_of(config), self.tensors(problem)
        gemms = gemms_of(problem, blocking.phases, blocking.strip)
        return [
            *cut_launches(tensors, gemms[0], blocking),
            *(launch for gemm in gemms for launch in gemm_launches(problem, tensors, gemm, blocking)),
            *bias_gradient_launches(problem, tensors, target.hardware, blocking.mfma),
        ]


class GpuGemm(_GemmSolver):
    id = "gpu_gemm"
    problem_type = (Matmul, InnerProduct)


class GpuImplicitGemm(_GemmSolver):
    id = "gpu_implicit_gemm"
    problem_type = Conv


@functools.lru_cache(maxsize=256)
def _ranking(solver: _GemmSolver, problem: Contraction, target: Target) -> Ranking:
    space = solver.space(problem, target)
    return Ranking(problem, target.hardware, space, lambda config: not solver.conflict(problem, target, config))


def _quantization_fits(problem: Contraction) -> bool:
    """Whether all of it can be applied after the sums. A zero point of src cannot where src is padded."""
    if problem.needs_compression:
        return False
    if not (problem.scales or problem.zero_points):
        return True
    along_depth = {"matmul": len(problem.shapes["weights"]) - 2}.get(problem.op, 1)
    for entry in problem.scales:
        if entry.groups or (entry.tensor == "weights" and _varies(problem, entry.mask, along_depth)):
            return False
    gemm = lower(problem)[0]
    padded = gemm.left is not None and gemm.left.bounds(gemm.matrices, gemm.rows, gemm.depth)
    single = "src_zero_points" in problem.inputs and math.prod(problem.inputs["src_zero_points"].shape) == 1
    fitting = ("dst", "src") if single and not padded and phase_count(problem) == 1 else ("dst",)
    return all(entry.tensor in fitting for entry in problem.zero_points)


def _varies(problem: Contraction, mask: int, axis: int) -> bool:
    return bool(mask >> axis & 1) and problem.shapes["weights"][axis] > 1


def _dots(problem: Contraction, hardware: Hardware) -> tuple[str, ...]:
    """The types that the factors may be multiplied in, the fastest first."""
    factor = next(iter(problem.inputs.values())).type
    if factor != "f32":
        return ("s8" if problem.is_integer else factor,)
    permitted = {
        "bf16": problem.fpmath in ("bf16", "any") and hardware.device != INTERPRETER,
        "f16": problem.fpmath in ("f16", "any"),
        "tf32": problem.fpmath != "strict" and (hardware.device != "hip" or hardware.isa == "gfx942"),
        "bf16x3": problem.fpmath != "strict",
        "bf16x6": True,
        "f32": True,
    }
    return tuple(dot for dot, allowed in permitted.items() if allowed)


def _covering(tiles: Sequence[int], size: int) -> tuple[int, ...]:
    """Up to the first that holds all of `size`."""
    return tuple(tile for tile in tiles if tile == tiles[0] or tile < 2 * size)


def _strips(problem: Contraction) -> tuple[int, ...]:
    """Lengths that divide a row of the side that the taps do not move along."""
    if not isinstance(problem, Conv) or problem.direction != BACKWARD_WEIGHTS:
        return (1,)
    row = (problem.input if problem.transposed else problem.output)[-1]
    return (1, *(strip for strip in _STRIPS if row % strip == 0 and 1 < problem.kernel[-1] <= MOST_TAPS_UNROLLED))


def _conflict_of_pieces(problem: Contraction, blocking: Blocking) -> str | None:
    if blocking.dot not in PIECES:
        return None if blocking.cut_ahead == "none" else "only split products cut their factors"
    if blocking.strip > 1 or blocking.turns > 1 or len(blocking.panels) > 1:
        return "split products take one panel, no strip and one turn"
    elements = sum(itertools.compress(work_of(problem, blocking).factors, blocking.is_cut_ahead))
    return "the pieces are too large" if 2 * PIECES[blocking.dot] * elements > _MAX_SCRATCH_BYTES else None


def _conflict_of_tile(problem: Contraction, hardware: Hardware, blocking: Blocking) -> str | None:
    threads, narrowest = blocking.warps * warp_size(hardware), blocking.panels[-1].width
    sums_per_thread = work_of(problem, blocking).totals * blocking.tile_m * blocking.tile_n / threads
    scalar = blocking.dot == "f32" and hardware.device == "cuda"  # its products are unrolled one by one
    most = 64 if scalar or blocking.dot in PIECES else 192 if blocking.strip > 1 or len(blocking.panels) > 1 else 128
    if blocking.tile_m * narrowest < 4 * threads or sums_per_thread > most:
        return "the tile does not suit its warps' registers"
    if scalar and (blocking.tile_k > 32 or blocking.strip > 1):
        return "a step has too many products to unroll"
    if shared_bytes(problem, hardware, blocking) > hardware.l1_bytes:
        return "the stages do not fit in shared memory"
    return "the matrix instruction is larger than the tile" if blocking.mfma > min(blocking.tile_m, narrowest) else None


def _conflict_of_split(problem: Contraction, blocking: Blocking) -> str | None:
    if blocking.split == 1:
        return "there is nothing to sum without a split" if blocking.sum == "atomic" else None
    work = work_of(problem, blocking)
    if (blocking.split - 1) * steps_per_part(
        work.depth, blocking.tile_k, blocking.split
    ) * blocking.tile_k >= work.depth:
        return "the split leaves a part empty"
    parts = 1 if blocking.sum == "atomic" else blocking.split
    return "the partial sums are too large" if 4 * parts * work.results > _MAX_SCRATCH_BYTES else None


def _conflict_of_turns(problem: Contraction, blocking: Blocking) -> str | None:
    if blocking.turns > 1 and (
        blocking.phases == "apart" or work_of(problem, blocking).programs(blocking) % blocking.turns
    ):
        return "the turns do not divide the tiles"
    return None


def _conflict_of_loads(problem: Contraction, blocking: Blocking) -> str | None:
    if blocking.loads == "runs":
        return None
    gemms = gemms_of(problem, blocking.phases, blocking.strip)
    if blocking.loads == "boxes":
        gains = any(len(gemm.depth) > 1 and reordered(gemm, blocking) is not gemm for gemm in gemms)
        return None if gains else "the depth is one run, or does not fall into boxes"
    try:
        for gemm in gemms:
            gemm_launches(problem, resolved_tensors(problem), gemm, blocking)
    except InvalidConfig as error:
        return str(error)
    return None
