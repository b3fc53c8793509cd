"""Attention beside PyTorch's scaled_dot_product_attention, interleaved, on default configs. It takes under a minute.

Both sides get the same values and threads, and PyTorch allocates its result as it does in a model. Each line gives the
median times, and the median of the rounds' ratios.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

import tunery
from tunery import Attention
from tunery.native import machine, torch_baseline
from tunery.native.kernel import build_kernel
from tunery.native.registry import default_choice
from tunery.native.torch_baseline.attention import attention_ways

LEAST_ROUNDS = 5
TURN_SECONDS = 0.005


def prefill() -> Iterator[Attention]:
    for width, causal, tokens in itertools.product((64, 128), (False, True), (128, 256, 512, 1024, 2048, 4096)):
        yield Attention(heads=8, queries=tokens, width=width, causal=causal)


def models() -> Iterator[Attention]:
    """In the layouts that projections and a growing cache leave."""
    projected: dict[str, Any] = {f"{name}_layout": "acbd" for name in ("query", "key", "value", "dst")}
    cached = projected | {"key_layout": "cabd", "value_layout": "cabd"}
    for batch, tokens in ((1, 8), (1, 40), (8, 128), (4, 256)):
        mask = (batch, 1, 1, tokens)
        yield Attention(batch=batch, heads=12, queries=tokens, width=32, mask_shape=mask, **projected)
    yield Attention(heads=6, queries=1500, width=64, **projected)
    prompt = Attention(heads=9, kv_heads=3, queries=512, width=64, **cached)
    yield replace(prompt, mask_shape=(512, 512), mask_type="u8")
    yield Attention(heads=16, kv_heads=4, queries=1024, width=128, causal=True, **cached)
    for keys in (128, 2048):
        yield Attention(heads=9, kv_heads=3, queries=1, keys=keys, width=64, **cached)
    yield Attention(heads=12, queries=1, keys=1000, width=64, **cached)
    yield Attention(heads=32, kv_heads=8, queries=1, keys=8192, width=64, **cached)
    yield Attention(heads=32, kv_heads=8, queries=4, keys=2048, width=128, causal="bottom_right", **cached)


def sides(problem: Attention, threads: int) -> tuple[Callable[[], Any], Callable[[], Any]]:
    target = machine.local_target(threads)
    kernel = build_kernel(problem, target, default_choice(problem, target))
    arrays: dict[str, Any] = {name: kernel.empty(name) for name in problem.tensors}
    random = np.random.default_rng(0)
    for name in ("query", "key", "value"):
        arrays[name][...] = random.standard_normal(arrays[name].shape, np.float32)
    if problem.mask_shape:
        # A mask with rows is causal. One without pads a tenth of the keys.
        rows, keys = problem.mask_shape[2:]
        shown = np.tri(rows, keys, dtype=bool) if rows > 1 else np.arange(keys) < 0.9 * keys
        arrays["mask"][...] = shown if problem.mask_type == "u8" else np.where(shown, 0, -np.inf)
    tensors = {name: torch_baseline.as_tensor(array) for name, array in arrays.items()}
    if problem.mask_type == "u8":
        tensors["mask"] = tensors["mask"].bool()
    if problem.keys > problem.queries:  # a cache, which PyTorch would keep plain
        tensors |= {name: tensors[name].contiguous() for name in ("key", "value")}
    ours, theirs = kernel.bind(**arrays), attention_ways(problem)["eager"](problem, tensors)
    ours()
    tolerance = 1e-4 if problem.type == "f32" else 3e-2
    torch.testing.assert_close(tensors["dst"], theirs(), atol=tolerance, rtol=tolerance)
    return ours, theirs


def turn(call: Callable[[], Any]) -> float:
    """Seconds for one call."""
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < TURN_SECONDS or not calls:
        call()
        calls += 1
    return elapsed / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", help="descriptors such as '1x8x512x64', instead of a suite")
    parser.add_argument("--suite", choices=("prefill", "models", "all"), default="all")
    parser.add_argument("--threads", type=int, default=machine.default_threads())
    parser.add_argument("--seconds", type=float, default=0.8, help="for each problem")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    suites = {"prefill": [*prefill()], "models": [*models()], "all": [*prefill(), *models()]}
    given = [problem for text in options.problems for problem in tunery.parse(f"--attention {text}")]
    print(f"{machine.local_target(options.threads).name}, {torch_baseline.LIBRARY}")
    print(f"{'tunery ms':>10} {'PyTorch ms':>10} {'ratio':>6} {'GFLOP/s':>8}")
    for problem in given or suites[options.suite]:
        assert isinstance(problem, Attention)
        calls = sides(problem, options.threads)
        rounds: list[tuple[float, float]] = []
        end = time.perf_counter() + options.seconds
        while len(rounds) < LEAST_ROUNDS or time.perf_counter() < end:
            rounds.append((turn(calls[0]), turn(calls[1])))
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        ratio = statistics.median(other / own for own, other in rounds)
        print(f"{ours * 1e3:10.4f} {theirs * 1e3:10.4f} {ratio:6.2f} {problem.flops / ours / 1e9:8.1f}  {problem}")


if __name__ == "__main__":
    with torch.inference_mode():
        main()
