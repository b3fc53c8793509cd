"""Rows times one matrix of weights that stay in 16, 8 or 4 bits in memory."""

import functools
import math
from collections.abc import Hashable, Sequence

from tunery.native.contraction.base import ContractionSolver, usual_form
from tunery.native.contraction.blocking import ceil_div, default_threads, even_piece, ladder
from tunery.native.contraction.layouts import layout_choices, resolve_layouts
from tunery.native.contraction.lowering import lower
from tunery.native.contraction.plan import ContractionPlan, attributes_params, find_quantization
from tunery.native.machine import isa_of
from tunery.native.params.compressed import CompressedParams, Product
from tunery.native.plan import slots
from tunery.native.solver import Plan, Space, thread_counts
from tunery.primitives.contraction import Contraction
from tunery.primitives.dtypes import INT4_TYPES, TYPE_BYTES
from tunery.primitives.layouts import ANY
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.results import Config
from tunery.primitives.target import Target

BLOCK_DEPTH = 32  # see compressed/panels.h
_ROWS = (24, 48, 72, 96, 144, 192, 288)
_PANELS = (1, 2, 4, 8, 16, 32, 64)
_DEPTHS = (64, 128, 256, 512, 1024, 2048, 1 << 20)
_PREFETCH_BYTES = (256, 512, 1024, 2048, 4096, 8192)
_FEW_ROWS = 8  # up to which unpacking the weights in registers beats widening them into L1
_INSTRUCTIONS_TO_STEAL = 50_000


class Compressed(ContractionSolver):
    """Parameters:

    product: how a block is multiplied; see compressed/tiles.h. rows, panels: one work item, whose panels are two
    vectors of out channels each. depth: how much of a panel meets all of the item's rows while it is in L1.
    prefetch: how many bytes ahead whole panels are pulled in. Every config packs the weights alike.
    """

    id = "compressed"
    revision = 2
    problem_type = (Matmul, InnerProduct)

    def applies(self, problem: Contraction, target: Target) -> bool:
        shorter = TYPE_BYTES[problem.weights_type] < TYPE_BYTES[problem.src_type]
        return problem.is_linear and shorter

    def cost(self, problem: Contraction, target: Target) -> float:
        """It is the default for any number of rows, so that a layer's weights are packed once, and small."""
        whole_blocks = _group(problem) % BLOCK_DEPTH == 0 or _group(problem) > 4 * BLOCK_DEPTH
        return 0.9 if whole_blocks and problem.weights_layout == ANY else 2.0

    def space(self, problem: Contraction, target: Target) -> Space:
        return _space(problem, target)

    def starts(self, problem: Contraction, target: Target) -> Sequence[Config]:
        return [self._shaped(problem, target, product) for product in _products(problem, target)]

    def default(self, problem: Contraction, target: Target) -> Config:
        return self._shaped(problem, target, _products(problem, target)[0])

    def _shaped(self, problem: Contraction, target: Target, product: str) -> Config:
        rows, panels = _sizes(problem, target)
        threads = default_threads(target, _instructions(problem, target))
        if rows <= _FEW_ROWS:  # streams of weights, as long as can be
            wanted = {"rows": rows, "panels": panels if rows == 1 else 8, "depth": _DEPTHS[-1]}
        else:
            l1_bytes, bits = target.hardware.l1_bytes, 32 if product == "widened" else _bits(problem)
            depth = l1_bytes // 2 * 8 // (2 * isa_of(target).lanes * bits)
            # Threads that share rows each stage them, so many threads take fewer rows rather than few panels.
            item_rows = min(96, max(24, rows * ceil_div(panels, 8) // threads))
            item_panels = max(1, min(4, panels * ceil_div(rows, item_rows) // (4 * threads)))
            wanted = {"rows": item_rows, "panels": item_panels, "depth": depth}
        return self.nearest(problem, target, product=product, threads=threads, prefetch=1024, **wanted)

    def packing(self, problem: Contraction, target: Target, config: Config) -> Hashable | None:
        if problem.weights_layout != ANY:
            return None
        weights = problem.op, problem.weights_type, problem.shapes["weights"]
        quantization = (find_quantization(entries, "weights") for entries in (problem.scales, problem.zero_points))
        order = resolve_layouts(problem, str(config["layout"]))["weights"]
        return self.id, isa_of(target).lanes, weights, order, *quantization, _group(problem)

    def plan(self, problem: Contraction, target: Target, config: Config) -> Plan:
        layout, threads = str(config["layout"]), int(config["threads"])
        form = lower(problem, layout)
        blocks = problem.reduction // _group(problem) * ceil_div(_group(problem), BLOCK_DEPTH)
        params = CompressedParams(
            threads=threads,
            convolution=form.params(slots(problem)),
            attributes=attributes_params(problem, form),
            bits=_bits(problem),
            group=_group(problem),
            src_group=problem.src_quantization_group,
            packed_ahead=problem.weights_layout == ANY,
            product=Product[str(config["product"])],
            rows=even_piece(form.outputs[0], int(config["rows"])),
            panels=even_piece(ceil_div(_sizes(problem, target)[1], threads), int(config["panels"])),
            chunk_blocks=even_piece(blocks, min(int(config["depth"]), _longest_chunk(config)) // BLOCK_DEPTH),
            prefetch_bytes=int(config["prefetch"]),
            stealing=_instructions(problem, target) > threads * _INSTRUCTIONS_TO_STEAL,
        )
        return ContractionPlan(problem, target, layout, params)


@functools.lru_cache(maxsize=256)
def _space(problem: Contraction, target: Target) -> Space:
    rows, panels = _sizes(problem, target)
    return {
        "layout": layout_choices(problem),
        "product": _products(problem, target),
        "rows": ladder(_ROWS, rows),
        "panels": ladder(_PANELS, panels),
        "depth": ladder(_DEPTHS, problem.reduction),
        "prefetch": _PREFETCH_BYTES,
        "threads": thread_counts(target),
    }


def _products(problem: Contraction, target: Target) -> tuple[str, ...]:
    """The fastest first."""
    isa, few_rows = isa_of(target), _sizes(problem, target)[0] <= _FEW_ROWS
    floats = ("unpacked", "widened") if few_rows else ("widened", "unpacked")
    if not problem.src_quantization_group:
        return floats
    for quads in ("u8s8", "sdot"):
        if quads in isa.dots:
            return quads, floats[0]
    if _bits(problem) == 4 and isa.lanes >= 8:
        return "u4s8", floats[0]
    return "s16", floats[0]


def _longest_chunk(config: Config) -> int:
    """Widened weights take scratch, and their sums are rounded in one run."""
    return 1024 if config["product"] == "widened" else _DEPTHS[-1]


def _bits(problem: Contraction) -> int:
    return 4 if problem.weights_type in INT4_TYPES else 8 * TYPE_BYTES[problem.weights_type]


def _group(problem: Contraction) -> int:
    """The in channels that share the weights' scale and zero point. A block also lies in one group of the source."""
    rank = len(problem.shapes["weights"])
    axis = rank - 2 if isinstance(problem, Matmul) else 1
    entries = [entry for entry in problem.scales + problem.zero_points if entry.tensor == "weights"]
    group = math.gcd(problem.reduction, *(entry.group(axis, rank) for entry in entries if entry.mask >> axis & 1))
    if group % BLOCK_DEPTH or problem.src_quantization_group % BLOCK_DEPTH:
        return math.gcd(group, problem.src_quantization_group)
    return group


def _sizes(problem: Contraction, target: Target) -> tuple[int, int]:
    """Rows and panels."""
    form = usual_form(problem)
    return form.outputs[0], ceil_div(form.out_channels, 2 * isa_of(target).lanes)


def _instructions(problem: Contraction, target: Target) -> float:
    """Reading a weight from memory costs about as much as two rows do."""
    weights = math.prod(problem.shapes["weights"])
    return (problem.flops / 2 + 2 * weights) / isa_of(target).lanes
