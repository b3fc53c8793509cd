"""A NaN or an infinity in the source reaches the results that read it, and no others."""

from dataclasses import replace

import numpy as np
import pytest

from tests.checks.problems import DRAWS, random_problem
from tests.native.harness import SUPPORTED_TARGETS, sample_choices
from tunery.native.kernel import build_kernel
from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.workers.reference import evaluate

SEEDS = range(16)


def floating(op, seed):
    """Without what may legitimately swallow or spread a NaN: post-ops, integer results and Winograd."""
    while True:
        problem = random_problem(op, seed)
        plain = {"post_ops": (), "relu": False, "epsilon": 1.0} | ({"algorithm": "direct"} if "conv" in op else {})
        problem = replace(problem, **{field: value for field, value in plain.items() if hasattr(problem, field)})
        if all(spec.type in FLOAT_TYPES for spec in (next(iter(problem.inputs.values())), *problem.outputs.values())):
            return problem
        seed += len(SEEDS)


# Activations have tests of their own for every special value.
@pytest.mark.parametrize("special", [np.nan, np.inf])
@pytest.mark.parametrize("op", [op for op in DRAWS if op != "eltwise"])
def test_a_special_value_spreads_as_it_does_in_float64(op, special):
    for seed in SEEDS:
        problem, random = floating(op, seed), np.random.default_rng(seed)
        target = SUPPORTED_TARGETS[seed % len(SUPPORTED_TARGETS)]
        arrays = {name: np.asarray(random.uniform(1, 2, s.shape)).astype(s.dtype) for name, s in problem.inputs.items()}
        # The other factor also meets the zeros of the padding, and NaN times zero is NaN.
        source = arrays["diff_dst"] if op == "deconv" and "diff_dst" in arrays else next(iter(arrays.values()))
        source[tuple(random.integers(source.shape))] = special
        wanted = evaluate(problem, arrays)
        for choice in sample_choices(problem, target, 1, seed)[-2:]:
            kernel = build_kernel(problem, target, choice)
            outputs = {name: kernel.empty(name) for name in problem.outputs}
            kernel(**arrays, **outputs)
            for name, tensor in outputs.items():
                finite = np.isfinite(np.asarray(tensor, np.float64))
                assert np.array_equal(finite, np.isfinite(wanted[name])), f"{name} of {problem}: {choice}"
