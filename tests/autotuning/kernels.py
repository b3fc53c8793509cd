"""Triton kernels that use each feature of `triton.autotune`, under any decorator that stands for it."""

import torch
import triton
import triton.language as tl

BLOCKS = (32, 64, 128)


def configs(**options):
    return [triton.Config({"BLOCK": block}, **options) for block in BLOCKS]


@triton.jit
def span(n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    return offsets, offsets < n


@triton.jit
def scale(x, out, n, BLOCK: tl.constexpr, FACTOR: tl.constexpr = 2, LAZY: tl.constexpr = False):
    if not LAZY:
        offsets, inside = span(n, BLOCK)
        tl.store(out + offsets, FACTOR * tl.load(x + offsets, inside), inside)


@triton.jit
def add_up(x, out, n, BLOCK: tl.constexpr):
    offsets, inside = span(n, BLOCK)
    tl.atomic_add(out, tl.sum(tl.load(x + offsets, inside, other=0.0)))


def launch(kernel, x, out):
    kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, out, n=len(x))
    return out


def features(autotune, device="cpu", **always):
    """By name, what each kernel gives. `always` are further arguments for `autotune`."""
    x = torch.linspace(0, 1, 100, device=device)

    def tuned(kernel, listed=None, **options):
        return autotune(listed or configs(), ["n"], **{**always, **options})(kernel)

    def zero(arguments, reset_only=False):
        arguments["out"].zero_()

    pruning = {
        "early_config_prune": lambda listed, named, **keywords: listed[1:],
        "perf_model": lambda BLOCK, **others: BLOCK,
        "top_k": 1,
    }
    under_heuristics = triton.heuristics({"FACTOR": lambda arguments: arguments["n"]})(tuned(scale))
    over_heuristics = tuned(triton.heuristics({"FACTOR": lambda arguments: 3})(scale), configs(num_warps=2))
    hooked = tuned(add_up, configs(num_stages=1), pre_hook=zero, post_hook=lambda arguments, exception: None)
    return {
        "restore_value": launch(tuned(scale, configs(num_warps=1), restore_value=["x"]), y := x.clone(), y),
        "reset_to_zero": launch(tuned(add_up, reset_to_zero=["out"]), x, x.new_zeros(1)),
        "a config's pre_hook": launch(tuned(add_up, configs(pre_hook=zero)), x, x.new_ones(1)),
        "pre_hook and post_hook": launch(hooked, x, x.new_zeros(1)),
        "prune_configs_by": launch(tuned(scale, prune_configs_by=pruning), x, torch.empty_like(x)),
        "under heuristics": launch(under_heuristics, x, torch.empty_like(x)),
        "over heuristics": launch(over_heuristics, x, torch.empty_like(x)),
    }


def planted(autotune, **options):
    """Its first config does nothing, and so is the fastest."""
    return autotune([triton.Config({"BLOCK": 1024, "LAZY": True}), *configs()], ["n"], **options)(scale)
