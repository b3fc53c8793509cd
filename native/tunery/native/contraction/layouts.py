"""Resolves the layouts that a contraction leaves as `any`."""

import functools
from collections.abc import Mapping

from tunery.primitives.contraction import Contraction
from tunery.primitives.conv import Conv
from tunery.primitives.layouts import ANY, CHANNEL_LAYOUTS, CHANNELS_LAST, PLAIN, canonical_layout, is_layout
from tunery.primitives.matmul import InnerProduct, Matmul

TRANSPOSED = "transposed"


@functools.lru_cache(maxsize=256)
def layout_choices(problem: Contraction) -> tuple[str, ...]:
    """The values of the `layout` parameter that resolve differently, the usual winner first."""
    candidates = (PLAIN, TRANSPOSED) if isinstance(problem, Matmul) else CHANNEL_LAYOUTS
    distinct = {tuple(_activations(problem, choice).items()): choice for choice in reversed(candidates)}
    return tuple(choice for choice in candidates if choice in distinct.values())


def has_few_channels(problem: Contraction) -> bool:
    """Such a convolution may be unfolded, which needs its weights channels-last."""
    return isinstance(problem, Conv) and problem.in_channels < 16


def resolve_layouts(problem: Contraction, choice: str) -> dict[str, str]:
    """The layout of every tensor. Weights in `any` get the one that they are packed from, or their gradient has."""
    layouts = {name: spec.layout for name, spec in problem.tensors.items()} | _activations(problem, choice)
    src = layouts.get("src") or layouts["diff_src"]
    # In the order of src, an inner product's weights flatten along with it.
    like_src = PLAIN if is_layout(src, PLAIN, problem.shapes["src"]) else CHANNELS_LAST
    follows = {
        "weights": like_src if isinstance(problem, InnerProduct) or has_few_channels(problem) else PLAIN,
        "diff_weights": like_src,
    }
    return {
        name: canonical_layout(follows.get(name) or layouts["dst"], problem.tensors[name].shape) if tag == ANY else tag
        for name, tag in layouts.items()
    }


def chosen_layouts(problem: Contraction, choice: str) -> Mapping[str, str]:
    """What a caller must follow. Packed weights stay `any`."""
    resolved = resolve_layouts(problem, choice)
    return {name: resolved[name] for name, spec in problem.tensors.items() if spec.layout == ANY and name != "weights"}


def _activations(problem: Contraction, choice: str) -> dict[str, str]:
    chosen = {}
    for name, spec in problem.tensors.items():
        if spec.layout == ANY and name in ("src", "dst", "diff_src", "diff_dst"):
            tag = choice
            if choice == TRANSPOSED and name == "src":
                plain = canonical_layout(PLAIN, spec.shape)
                tag = plain[:-2] + plain[-1] + plain[-2]
            elif choice == TRANSPOSED or (len(spec.shape) == 2 and isinstance(problem, InnerProduct)):
                tag = PLAIN  # Blocks of the only channel axis would be the plain layout with padding.
            chosen[name] = canonical_layout(tag, spec.shape)
    return chosen
