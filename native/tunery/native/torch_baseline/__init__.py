"""PyTorch's ways to compute a problem, fused work included: timed beside the finalists, and run where they win.

"eager" is the operator as a model calls it. "frozen" is what Inductor makes of a layer with constant weights: packed
once, and with the activation fused. Importing this package imports PyTorch.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from tunery.native.torch_baseline import (
    attention,
    binary,
    conv,
    eltwise,
    group_norm,
    matmul,
    movement,
    norm,
    pool,
    reduction,
)
from tunery.native.torch_baseline.common import Way, Ways
from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.primitives.problem import Problem

__all__ = ["LIBRARY", "Way", "as_tensor", "ways"]

LIBRARY = f"PyTorch {torch.__version__.partition('+')[0]}"

BASELINES: dict[str, Callable[[Any], Ways]] = {
    "conv": conv.conv_ways,
    "deconv": conv.conv_ways,
    "matmul": matmul.matmul_ways,
    "ip": matmul.inner_product_ways,
    "eltwise": eltwise.eltwise_ways,
    "softmax": eltwise.softmax_ways,
    "pool": pool.pool_ways,
    "bnorm": norm.batch_norm_ways,
    "lnorm": norm.layer_norm_ways,
    "concat": movement.concat_ways,
    "reorder": movement.reorder_ways,
    "binary": binary.binary_ways,
    "reduction": reduction.reduction_ways,
    "gnorm": group_norm.group_norm_ways,
    "attention": attention.attention_ways,
    "rotary": attention.rotary_ways,
}


def as_tensor(array: np.ndarray[Any, Any]) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def ways(problem: Problem) -> dict[str, Way]:
    """Empty where PyTorch has no operator of the same meaning. A way raises RuntimeError if this build lacks it."""
    quantized = problem.attributes.scales or problem.attributes.zero_points
    types = {spec.type for name, spec in problem.tensors.items() if name != "workspace"}
    if problem.op not in BASELINES or quantized or not types.issubset(FLOAT_TYPES):
        return {}
    return {name: functools.partial(way, problem) for name, way in BASELINES[problem.op](problem).items()}
