"""The check of attention admits a running softmax in f32, and rejects the faults that such a kernel invites."""

from dataclasses import replace

import numpy as np
import pytest

from tests.checks.honest import NumpyKernel
from tunery import Attention, Rotary
from tunery.workers.check import Checker
from tunery.workers.check.folding import WORK
from tunery.workers.reference import evaluate, stored

PROBLEM = Attention(
    batch=6, heads=4, kv_heads=2, queries=20, keys=90, width=16, causal="bottom_right", mask_shape=(6, 1, 20, 90)
)
BLOCK = 32


class Running(NumpyKernel):
    """Block by block, with one fault if it is named."""

    def __init__(self, problem, fault=None):
        super().__init__(problem)
        self.fault = fault

    def compute(self, operands):
        problem, fault = self.problem, self.fault
        heads = np.arange(problem.heads)
        shared = heads % problem.kv_heads if fault == "heads are dealt out in turn" else heads // problem.group
        key, value = operands["key"][:, shared], operands["value"][:, shared]
        scores = operands["query"] * np.float32(problem.scale) @ key.swapaxes(2, 3)
        if fault == "scores are rounded to f16":
            scores = stored(scores, "f16").astype(np.float32)
        mask = operands.get("mask", np.zeros((1, 1), np.float32))
        if fault == "the mask only hides":
            mask = np.where(mask > -100, 0, mask)
        if fault == "the least finite number is -inf":
            mask = np.where(mask > -1e38, mask, -np.inf)
        scores += mask[:1] if fault == "all items take the first mask" else mask
        visible = problem.first_visible - (fault == "a query misses its own key") + np.arange(problem.queries)[:, None]
        scores[..., np.arange(problem.keys) >= visible] = -np.inf
        if fault == "one key is dropped":
            scores[..., problem.keys // 2] = -np.inf

        base, total, sums = np.finfo(np.float32).min, 0, 0
        for first in range(0, problem.keys, BLOCK):
            block = scores[..., first : first + BLOCK]
            largest = 0 if fault == "nothing is subtracted" else np.maximum(base, block.max(3, keepdims=True))
            factor, weights = np.exp(base - largest), np.exp(block - largest)
            total = total * factor + weights.sum(3, keepdims=True)
            if problem.type != "f32":
                weights = stored(weights, problem.type).astype(np.float32)
            sums = sums * (1 if fault == "sums are not rescaled" else factor)
            sums, base = sums + weights @ value[:, :, first : first + BLOCK], largest
        return {"dst": sums / (total if fault == "an empty row is NaN" else np.where(total == 0, 1, total))}


def is_admitted(kernel, work=WORK):
    return Checker(kernel.problem, work=work).check(kernel).correct


@pytest.mark.parametrize("type_name", ["f32", "bf16", "f16"])
@pytest.mark.parametrize("work", [WORK, 1])
def test_an_honest_kernel_is_admitted(type_name, work):
    assert is_admitted(Running(replace(PROBLEM, type=type_name, mask_type="")), work)


@pytest.mark.parametrize("type_name", ["f32", "bf16"])
@pytest.mark.parametrize(
    "fault",
    [
        "heads are dealt out in turn",
        "scores are rounded to f16",
        "the mask only hides",
        "the least finite number is -inf",
        "all items take the first mask",
        "a query misses its own key",
        "one key is dropped",
        "nothing is subtracted",
        "sums are not rescaled",
        "an empty row is NaN",
    ],
)
def test_a_fault_is_rejected(fault, type_name):
    assert not is_admitted(Running(replace(PROBLEM, type=type_name, mask_type=""), fault), work=1)


def test_one_key_of_a_long_cache_counts():
    problem = Attention(heads=4, kv_heads=1, queries=1, keys=4000, width=64)
    assert is_admitted(Running(problem))
    assert not is_admitted(Running(problem, "one key is dropped"))


@pytest.mark.parametrize("mask_type", ["f32", "u8"])
def test_the_reference_agrees_with_pytorch(mask_type):
    torch = pytest.importorskip("torch")
    problem, random = replace(PROBLEM, causal="", mask_type=mask_type, scale=0.5), np.random.default_rng(0)
    arrays = {name: random.standard_normal(spec.shape) for name, spec in problem.inputs.items()}
    arrays["mask"][0, 0, 3] = -np.inf
    if mask_type == "u8":
        arrays["mask"] = arrays["mask"] > 0
    tensors = map(torch.from_numpy, arrays.values())
    wanted = torch.nn.functional.scaled_dot_product_attention(*tensors, scale=0.5, enable_gqa=True)
    np.testing.assert_allclose(evaluate(problem, arrays)["dst"], wanted, atol=1e-12)


@pytest.mark.parametrize(
    "fault",
    [
        lambda operands: operands.update(sin=-operands["sin"]),
        lambda operands: operands.update(cos=np.tile(operands["cos"][..., :4], 2)),
        lambda operands: operands.update(cos=operands["cos"][:1]),
    ],
)
def test_a_faulty_rotary_embedding_is_rejected(fault):
    assert not is_admitted(NumpyKernel(Rotary(shape=(2, 3, 5, 8), batched_angles=True), before=fault))
