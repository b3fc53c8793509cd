"""What the checker's data cannot show of `bf16x6`: special values, and that it is as accurate as f32.

A test runs this in the interpreter, and the benchmark on a GPU, where sums are truncated.
"""

import numpy as np
import torch

from tests.gpu.cases import choice_for
from tunery.native.kernel import build_kernel
from tunery.primitives.matmul import Matmul

ROWS, COLUMNS = 64, 16
MOST_ERROR = 1e-6  # f32 itself makes 4e-7 to 6e-7 at this depth, and bf16x3 five times the limit


def faults(target, device, dot="bf16x6"):
    random = np.random.default_rng(0)

    def product(src, weights, **changes):
        problem = Matmul(
            src_shape=src.shape, weights_shape=weights.shape, fpmath="strict" if dot == "bf16x6" else "any"
        )
        changes |= {"dot": dot, "tile_m": ROWS, "tile_n": COLUMNS, "warps": 4, "stages": 1, "split": 1}
        kernel = build_kernel(problem, target, choice_for(problem, target, changes))
        got = kernel(src=torch.from_numpy(src).to(device), weights=torch.from_numpy(weights).to(device))
        with np.errstate(all="ignore"):
            terms = src.astype(np.float64)[:, :, None] * weights
            return got.cpu().numpy(), terms.sum(1).astype(np.float32), np.abs(terms).sum(1)

    found = []
    src, weights = _factors(random, 1024)
    src[::2], weights[:, ::2] = np.abs(src[::2]), np.abs(weights[:, ::2])  # truncation adds up where no term cancels
    got, wanted, _ = product(src, weights, tile_k=64, cut_ahead="none")
    for name, part in (("positive", slice(0, None, 2)), ("signed", slice(1, None, 2))):
        if not (error := np.linalg.norm((got - wanted)[part, part]) / np.linalg.norm(wanted[part, part])) < MOST_ERROR:
            found.append(f"a relative error of {error:.2g} on {name} terms")
    got, wanted, size = product(*_special(*_factors(random, 16)), tile_k=16, cut_ahead="right")
    with np.errstate(invalid="ignore"):
        near = np.abs(got - wanted) <= MOST_ERROR * size + 2.0**-149
    right = np.where(np.isfinite(wanted), near, (got == wanted) | np.isnan(got) & np.isnan(wanted))
    return found + [f"dst{at.tolist()} is {got[*at]}, not {wanted[*at]}" for at in np.argwhere(~right)[:3]]


def _factors(random, depth):
    return (random.standard_normal(shape, np.float32) for shape in ((ROWS, depth), (depth, COLUMNS)))


def _special(src, weights):
    """In some rows and columns, so that it shows if they reach the others."""
    src[0, 3], src[1, 5], src[2, 7], weights[9, 0] = np.inf, -np.inf, np.nan, np.inf
    src[3, 1] = np.uint32(0x7FFFFFFF).view(np.float32)  # rounding this NaN up would carry into the sign
    src[4, 9], weights[3, 1] = 0, 0  # times infinity
    src[5] *= 2.0**-135  # subnormal
    src[6] *= 2.0**-120  # its small pieces would be
    src[7] *= 2.0**110  # too large to be scaled
    src[8] *= 2.0**90  # its sums are
    src[9], src[9, 0], weights[0] = 0, np.finfo(np.float32).max, weights[0] / 8
    return src, weights
