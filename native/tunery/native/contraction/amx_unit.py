"""What the solvers on AMX share: the products that a problem permits, and what they cost."""

import math

from tunery.native.contraction.base import permits_bf16, stays_in_bytes, usual_form
from tunery.native.contraction.blocking import ceil_div, default_threads
from tunery.native.contraction.form import Form
from tunery.native.machine import isa_of
from tunery.native.params.amx import TileProduct, UnitParams
from tunery.primitives.contraction import Contraction
from tunery.primitives.results import Config
from tunery.primitives.target import Target

TILE, PANEL = 16, 32  # rows or columns
TILE_BYTES = 1024
PLANES = {"bf16": 1, "bf16x3": 2, "bf16x6": 3, "u8s8": 1, "s8s8": 1}
# In cycles, from Intel's figures for Sapphire Rapids: a product of two tiles at four fifths of the peak, fetching a
# tile from L2, and configuring and releasing the tiles.
_DOT_CYCLES, FETCH_CYCLES, SETUP_CYCLES = 20, 32, 400
_LEAST_GROUP_CHANNELS = 8


def products(problem: Contraction) -> tuple[str, ...]:
    """Those that may run it, the fastest first."""
    if problem.is_integer:
        return (f"{problem.src_type}s8",) if stays_in_bytes(problem) else ()
    if permits_bf16(problem):
        return ("bf16",)
    return ("bf16x6",) if problem.fpmath == "strict" else ("bf16x3", "bf16x6")


def is_dense(form: Form) -> bool:
    return form.groups == 1 or max(form.in_channels, form.out_channels) >= _LEAST_GROUP_CHANNELS


def terms_per_step(product: str) -> int:
    return 32 if product.startswith("bf16") else 64


def unit_params(target: Target, config: Config) -> UnitParams:
    return UnitParams(product=TileProduct[str(config["product"])], modelled=isa_of(target).amx == "model")


def dot_cycles(product: str) -> int:
    """Of one step of one tile of sums."""
    return _DOT_CYCLES * math.comb(PLANES[product] + 1, 2)


def staging_cycles(product: str) -> int:
    """Of one step of one tile of an operand."""
    return TILE * (2, 8, 12)[PLANES[product] - 1]


def relative_cost(problem: Contraction, target: Target, cycles: float) -> float:
    """A busiest thread's cycles over those of the direct algorithm on AVX-512, which spreads over any team."""
    form, terms_per_cycle = usual_form(problem), 8 if problem.is_integer else 2
    vectors = form.matrices * ceil_div(form.out_channels, TILE) * form.taps * form.in_channels
    rows = math.prod(form.outputs) / math.prod(axis.divisor for axis in form.axes)
    direct = vectors * (rows + 3) / terms_per_cycle / 0.85
    return cycles * default_threads(target, 2 * direct) / direct
