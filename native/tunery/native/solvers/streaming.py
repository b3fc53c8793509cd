"""What the solvers of memory-bound primitives share."""

import math
from collections.abc import Iterable

from tunery.native.params import KernelParams
from tunery.native.params.channels import ChannelViewParams
from tunery.native.plan import NativePlan
from tunery.native.solver import Plan, most_threads
from tunery.native.solvers.walks import padding_walks, pointwise_params
from tunery.primitives.layouts import CHANNELS_LAST, is_layout, parse_layout
from tunery.primitives.problem import Problem
from tunery.primitives.target import Target

# Moving this much takes about as long as waking a team that is spinning.
_BYTES_FOR_A_TEAM = 192 << 10
# The whole team wakes anyway, so each further thread needs less to be worth its cache misses.
_BYTES_PER_THREAD = 32 << 10


def default_threads(problem: Problem, target: Target, effort: float = 1) -> int:
    """`effort` is the kernel's time per byte, as a multiple of a copy's."""
    work = problem.nbytes * effort
    return most_threads(target, work / _BYTES_PER_THREAD) if work >= _BYTES_FOR_A_TEAM else 1


def sizes_up_to(sizes: Iterable[int], most: int) -> tuple[int, ...]:
    """Tile sizes cut to an extent, so that no two of them mean the same."""
    return tuple(sorted({min(size, most) for size in sizes}))


def largest_within(sizes: Iterable[object], most: float) -> int:
    """The largest size that is at most `most`, or else the smallest."""
    numbers = [size for size in sizes if isinstance(size, int)]
    return max((size for size in numbers if size <= most), default=min(numbers))


def channel_view(shape: tuple[int, ...], layout: str) -> ChannelViewParams:
    block = shape[1] if is_layout(layout, CHANNELS_LAST, shape) else parse_layout(layout, len(shape)).block(1)
    return ChannelViewParams(batch=shape[0], channels=shape[1], positions=math.prod(shape[2:]), block=block)


def padded_plan(problem: Problem, target: Target, params: KernelParams) -> Plan:
    """A kernel that may leave anything in its outputs' block padding, and then zeros over that."""
    walks = list(padding_walks(problem))
    if not walks:
        return NativePlan(problem, target, params)
    return NativePlan(problem, target, params, pointwise_params(problem, walks, params.threads, tile=4096, width=16))
