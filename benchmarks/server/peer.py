"""PyTorch's ways to run a layer, with its weights packed beforehand as Inductor would have them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from tunery.native import torch_baseline
from tunery.primitives.problem import Problem

Call = Callable[[], Any]
NAME = torch_baseline.LIBRARY


def calls(problem: Problem, arrays: Mapping[str, Any]) -> list[Call]:
    """Those that this build of PyTorch can run on this processor."""
    tensors = {name: torch_baseline.as_tensor(np.asarray(array)) for name, array in arrays.items()}
    if problem.main_type == "u8":
        return [_int8_conv(problem, tensors) if problem.op == "conv" else _int8_linear(tensors)]
    found = []
    for way in torch_baseline.ways(problem).values():
        try:
            call = way(tensors)
            call()
        except RuntimeError:
            continue
        found.append(call)
    return found


def chain(problem: Problem, src: np.ndarray, weights: np.ndarray, length: int) -> list[Call]:
    """The layer that many times over. Each reads the same source, which spares PyTorch the traffic between cores."""
    arrays = {"src": src, "weights": weights, "dst": np.empty_like(src)}
    return [lambda call=call: [call() for _ in range(length)] for call in calls(problem, arrays)]


def _quantization(tensors: Mapping[str, Any]) -> tuple[Any, Any]:
    scales = tensors["weights_scales"].flatten().contiguous()
    return scales, torch.zeros(len(scales), dtype=torch.int64)


def _int8_linear(tensors: Mapping[str, Any]) -> Call:
    src = tensors["src"]
    packed = torch.ops.onednn.qlinear_prepack(tensors["weights"].contiguous(), src.shape)
    arguments = (src, 1.0, 0, packed, *_quantization(tensors), tensors["bias"], 1.0, 0, None, "none", [], "")
    return lambda: torch.ops.onednn.qlinear_pointwise.default(*arguments)


def _int8_conv(problem: Any, tensors: Mapping[str, Any]) -> Call:
    src, (scales, zero_points) = tensors["src"], _quantization(tensors)
    geometry = (problem.stride, problem.padding, problem.dilation, problem.groups)
    packed = torch.ops.onednn.qconv_prepack(tensors["weights"].contiguous(), scales, 1.0, 0, *geometry, src.shape)
    arguments = (src, 1.0, 0, packed, scales, zero_points, tensors["bias"], *geometry, 1.0, 0, None, "relu", [], "")
    return lambda: torch.ops.onednn.qconv_pointwise.default(*arguments)
