"""Matmul, inner product and convolution on the matrix units."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tunery.native.gpu.hardware import INTERPRETER, units, warp_size
from tunery.native.gpu.launches import Blocking, gemm_launches, steps_per_part
from tunery.native.gpu.lowering import bias_gradient, lower, phase_count, resolved_tensors
from tunery.native.gpu.programs import Launch
from tunery.native.gpu.solver import GpuSolver
from tunery.native.solver import Space, closest
from tunery.primitives.contraction import Contraction
from tunery.primitives.conv import Conv
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.problem import Tensors
from tunery.primitives.results import Config, Value
from tunery.primitives.target import Hardware, Target

_DOT_BYTES = {"f32": 4, "tf32": 4, "bf16": 2, "f16": 2, "s8": 1}
_TILES = (16, 32, 64, 128, 256)
_SPLITS = (1, 2, 3, *(step << power for power in range(8) for step in (4, 5, 6, 7)))
_MAX_PHASES_APART = 8
_MAX_SCRATCH_BYTES = 512 << 20
_STARTING_TILES = 6

# The model that orders unmeasured configs. Its unit is one multiplication of 16-bit values on one multiprocessor.
_EDGE_COST = 64  # loading one element of a factor
_SETUP_DEPTH = 256  # a tile's prologue and epilogue, as depth
_PARTIAL_COST = 7  # writing one partial sum and reading it back
_LAUNCH_COST = 7e6
_DOT_COST = {"f32": 16, "tf32": 2, "bf16": 1, "f16": 1, "s8": 0.5}

# NVIDIA's tensor cores truncate their running sum, so its error grows with the depth and not with its root.
_LONGEST_RUN = {"f32": 4096, "bf16": 8192, "f16": 8192}  # by the result's type


class _GemmSolver(GpuSolver[Contraction]):
    """The parameters are explained in docs/gpu.md."""

    def applies(self, problem: Contraction, target: Target) -> bool:
        return super().applies(problem, target) and _quantization_fits(problem)

    def tensors(self, problem: Contraction) -> Tensors:
        return resolved_tensors(problem)

    def space(self, problem: Contraction, target: Target) -> Space:
        hardware = target.hardware
        _, rows, columns, depth = lower(problem)[0].sizes
        depths = _covering(_TILES[1:] if problem.is_integer else _TILES[:-1], depth)
        unordered = problem.accumulation in ("relaxed", "any") or problem.is_integer
        space: dict[str, Sequence[Value]] = {
            "dot": _dots(problem, hardware),
            "tile_m": _covering(_TILES, rows),
            "tile_n": _covering(_TILES, columns),
            "tile_k": depths,
            "warps": (1, 2, 4, 8),
            "stages": (1, 2, 3) if hardware.device == "hip" else (1, 2, 3, 4, 5),
            "split": tuple(split for split in _SPLITS if (split - 1) * depths[0] < depth),
            "sum": ("two_pass", "atomic") if unordered else ("two_pass",),
            "band": (1, 8),
        }
        if hardware.isa.startswith("gfx9"):
            space["mfma"] = (16, 32)
        if 1 < phase_count(problem) <= _MAX_PHASES_APART:
            space["phases"] = ("apart", "together")
        return space

    def conflict(self, problem: Contraction, target: Target, config: Config) -> str | None:
        hardware, blocking = target.hardware, _blocking(config)
        matrices, rows, columns, depth = _sizes(problem, config)
        sums_per_thread = blocking.tile_m * blocking.tile_n / (blocking.warps * warp_size(hardware))
        scalar = blocking.dot == "f32" and hardware.device == "cuda"  # its products are unrolled one by one
        if not 4 <= sums_per_thread <= (64 if scalar else 128) or (scalar and blocking.tile_k > 32):
            return "the tile does not suit its warps' registers"
        if _shared_bytes(problem, hardware, blocking) > hardware.l1_bytes:
            return "the stages do not fit in shared memory"
        if blocking.mfma > min(blocking.tile_m, blocking.tile_n):
            return "the matrix instruction is larger than the tile"
        if blocking.split == 1:
            return "there is nothing to sum without a split" if blocking.sum == "atomic" else None
        if (blocking.split - 1) * steps_per_part(depth, blocking.tile_k, blocking.split) * blocking.tile_k >= depth:
            return "the split leaves a part empty"
        parts = 1 if blocking.sum == "atomic" else blocking.split
        return "the partial sums are too large" if 4 * parts * matrices * rows * columns > _MAX_SCRATCH_BYTES else None

    def default(self, problem: Contraction, target: Target) -> Config:
        return dict(_ranked(self, problem, target)[0])

    def starts(self, problem: Contraction, target: Target) -> Sequence[Config]:
        """The best tiles by the model, then their neighbours in what the model knows least about."""
        space, leaders = self.space(problem, target), _ranked(self, problem, target)[:_STARTING_TILES]
        configs = list(leaders)
        for leader in leaders[:3]:
            changes: list[dict[str, Value]] = [{name: space[name][-1]} for name in ("sum", "phases") if name in space]
            changes += [{name: closest(space[name], int(leader[name]) * 2)} for name in ("split", "warps")]
            changes += [{"stages": closest(space["stages"], int(leader["stages"]) + 1)}]
            changes += [{"mfma": 32}] * ("mfma" in space)
            configs += [{**leader, **change} for change in changes]
        distinct = {self.choice(config): config for config in configs}
        return [config for config in distinct.values() if not self.conflict(problem, target, config)]

    def launches(self, problem: Contraction, target: Target, config: Config) -> list[Launch]:
        blocking = _blocking(config)
        work = [(gemm, blocking) for gemm in lower(problem, config.get("phases") == "apart")]
        if "diff_bias" in problem.outputs:
            gemm = bias_gradient(problem)
            _, _, columns, depth = gemm.sizes
            split = max(min(2 * units(target.hardware) // -(-columns // 64), depth // 256), 1)
            work.append(
                (gemm, replace(Blocking(problem.dst_type, 16, 64, 32, 4, 2, split), mfma=min(blocking.mfma, 16)))
            )
        return [launch for each in work for launch in gemm_launches(problem, self.tensors(problem), *each)]


class GpuGemm(_GemmSolver):
    id = "gpu_gemm"
    problem_type = (Matmul, InnerProduct)


class GpuImplicitGemm(_GemmSolver):
    id = "gpu_implicit_gemm"
    problem_type = Conv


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
        "f32": True,
    }
    return tuple(dot for dot, allowed in permitted.items() if allowed)


def _covering(tiles: Sequence[int], size: int) -> tuple[int, ...]:
    """Up to the first that holds all of `size`."""
    return tuple(tile for tile in tiles if tile == tiles[0] or tile < 2 * size)


def _blocking(config: Config) -> Blocking:
    fields: dict[str, Any] = {name: value for name, value in config.items() if name != "phases"}
    return Blocking(**fields)


def _sizes(problem: Contraction, config: Config) -> tuple[int, ...]:
    return max((gemm.sizes for gemm in lower(problem, config.get("phases") == "apart")), key=math.prod)


def _shared_bytes(problem: Contraction, hardware: Hardware, blocking: Blocking) -> int:
    """An estimate. The compiler has the last word."""
    element = max(_DOT_BYTES[blocking.dot], next(iter(problem.inputs.values())).dtype.itemsize)
    buffers = max(blocking.stages - 1, 1) if hardware.device == "hip" else blocking.stages
    return (blocking.tile_m + blocking.tile_n) * blocking.tile_k * element * buffers


@functools.lru_cache(maxsize=256)
def _ranked(solver: _GemmSolver, problem: Contraction, target: Target) -> list[Config]:
    """The model's best config for each tile, the best first."""
    space = solver.space(problem, target)
    best = []
    for tile_m, tile_n in itertools.product(space["tile_m"], space["tile_n"]):
        configs = _usual_configs(problem, target.hardware, space, int(tile_m), int(tile_n))
        valid = [config for config in configs if not solver.conflict(problem, target, config)]
        best += sorted(valid, key=lambda config: _expected_cost(problem, target.hardware, config))[:1]
    return sorted(best, key=lambda config: _expected_cost(problem, target.hardware, config))


def _usual_configs(
    problem: Contraction, hardware: Hardware, space: Space, tile_m: int, tile_n: int
) -> Iterator[Config]:
    """They leave shared memory to spare, since a default is run without having been tried."""
    config = {name: values[0] for name, values in space.items()}
    element = next(iter(problem.inputs.values())).dtype.itemsize
    threads = tile_m * tile_n // (64 if element == 4 else 128)
    config |= {
        "tile_m": tile_m,
        "tile_n": tile_n,
        "tile_k": closest(space["tile_k"], 16 if config["dot"] == "f32" else 128 // element),
        "warps": min(max(threads // 32, 4), 8, tile_m * tile_n // (4 * warp_size(hardware))),
        "stages": 2 if hardware.device == "hip" else 3,
        "band": 8,
    }
    if _shared_bytes(problem, hardware, _blocking(config)) <= hardware.l1_bytes * 3 // 4:
        for split in space["split"]:
            yield {**config, "split": split}


def _expected_cost(problem: Contraction, hardware: Hardware, config: Config) -> tuple[bool, float]:
    """Whether one run of sums is long enough to risk the error bound, and then the time."""
    blocking = _blocking(config)
    matrices, rows, columns, depth = _sizes(problem, config)
    programs = matrices * -(-rows // blocking.tile_m) * -(-columns // blocking.tile_n) * blocking.split
    run = steps_per_part(depth, blocking.tile_k, blocking.split) * blocking.tile_k
    products = blocking.tile_m * blocking.tile_n * _DOT_COST[blocking.dot]
    loads = (blocking.tile_m + blocking.tile_n) * _EDGE_COST * _DOT_BYTES[blocking.dot] / 2
    cost = -(-programs // units(hardware)) * (run + _SETUP_DEPTH) * (products + loads)
    if blocking.split > 1:
        cost += _LAUNCH_COST + _PARTIAL_COST * blocking.split * matrices * rows * columns
    truncates = hardware.device == "cuda" and blocking.dot in ("bf16", "f16") and problem.fpmath == "strict"
    return truncates and run > _LONGEST_RUN.get(next(iter(problem.outputs.values())).type, depth), cost
