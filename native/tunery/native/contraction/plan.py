"""Hands a lowered contraction, with its attributes, to a C++ kernel."""

import itertools
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from tunery.native import _core, tensors
from tunery.native.contraction.form import AXES, DST, Form
from tunery.native.contraction.layouts import resolve_layouts
from tunery.native.contraction.lowering import has_tensor_bias
from tunery.native.plan import NativePlan
from tunery.native.solver import Arrays
from tunery.primitives.attributes import Activation, Binary, Quantization
from tunery.primitives.contraction import Contraction
from tunery.primitives.dtypes import INT8_TYPES
from tunery.primitives.layouts import ANY, parse_layout
from tunery.primitives.matmul import Matmul
from tunery.primitives.problem import BACKWARD_WEIGHTS
from tunery.primitives.target import Target


class ContractionPlan(NativePlan):
    def __init__(
        self, problem: Contraction, target: Target, kernel: str, form: Form, layout: str, config: Mapping[str, Any]
    ) -> None:
        slots = {name: index for index, name in enumerate(problem.tensors)}
        packing = "ahead" if problem.weights_layout == ANY else "each_run"
        params: dict[str, Any] = {"convolution": form.params(slots), "config": {"packing": packing, **config}}
        if problem.direction == BACKWARD_WEIGHTS:
            params["bias_gradient"] = _bias_gradient(problem, layout, slots)
        else:
            params["attributes"] = _attributes(problem, form, slots, integer_sums=config["dot"] in ("s16", "u8s8"))
        super().__init__(problem, target, kernel, params)
        weights = problem.inputs.get("weights")
        self._weights = weights and replace(weights, layout=resolve_layouts(problem, layout)["weights"])

    def pack(self, arrays: Arrays) -> _core.Packed:
        if self._weights:
            arrays = {**arrays, "weights": tensors.converted(arrays["weights"], self._weights)}
        return super().pack(arrays)


def find_quantization(entries: tuple[Quantization, ...], tensor: str) -> Quantization | None:
    return next((entry for entry in entries if entry.tensor == tensor), None)


def _bias_gradient(problem: Contraction, layout: str, slots: Mapping[str, int]) -> dict[str, Any] | None:
    """It sums all of diff_dst, of which the form of a transposed convolution may reach only a part."""
    if "diff_bias" not in slots:
        return None
    shape = problem.shapes["dst"]
    parsed = parse_layout(resolve_layouts(problem, layout)["diff_dst"], len(shape))
    strides, absent = parsed.strides(shape), AXES + 1 - len(shape)
    view = {
        "slot": slots["diff_dst"],
        "type": problem.dst_type,
        "batch_strides": [],
        "strides": [strides[0], *[0] * absent, *strides[2:]],
        "channel_stride": strides[1],
        "block": parsed.block(1) if parsed.blocks else 0,
    }
    sizes = {"channels": shape[1], "positions": [shape[0], *[1] * absent, *shape[2:]]}
    return {"slot": slots["diff_bias"], "type": problem.bias_type, "diff_dst": view, **sizes}


def _attributes(problem: Contraction, form: Form, slots: Mapping[str, int], integer_sums: bool) -> dict[str, Any]:
    attributes: dict[str, Any] = {"post_ops": _post_ops(problem, form, slots)}
    for kind in ("scales", "zero_points"):
        for entry in getattr(problem, kind):
            attributes[f"{entry.tensor}_{kind}"] = _coefficients(problem, entry, slots[f"{entry.tensor}_{kind}"])
    if problem.weights_type in INT8_TYPES and not problem.is_integer:
        attributes["dequantize_scales"] = attributes.pop("weights_scales", None)
    if "bias" in slots and not has_tensor_bias(problem):
        varies = problem.shapes["bias"][-1] > 1
        attributes["bias"] = _coefficient_params(slots["bias"], problem.bias_type, out_stride=int(varies))
    untouched = not (problem.bias_type or problem.post_ops or problem.scales or "dst_zero_points" in slots)
    return attributes | {"raw": integer_sums and problem.dst_type == "s32" and untouched}


def _post_ops(problem: Contraction, form: Form, slots: Mapping[str, int]) -> list[dict[str, Any]]:
    steps: list[dict[str, Any]] = []
    if has_tensor_bias(problem):
        steps.append({"algorithm": "add", "operand": form.view("bias", slots)})
    binaries = itertools.count()
    for post_op in problem.post_ops:
        if isinstance(post_op, Activation):
            steps.append(asdict(post_op))
        elif isinstance(post_op, Binary):
            steps.append({"algorithm": post_op.algorithm, "operand": form.view(f"post_{next(binaries)}", slots)})
        else:
            old = form.view(DST, slots) | {"type": post_op.dtype or problem.dst_type}
            steps.append({"algorithm": "sum", "operand": old, "scale": post_op.scale, "zero_point": post_op.zero_point})
    return steps


def _coefficients(problem: Contraction, entry: Quantization, slot: int) -> dict[str, Any]:
    """Those of src and dst vary along their channels at most, which C++ reads as out channels."""
    shape = problem.shapes[entry.tensor]
    strides, stride = {}, 1
    for axis in reversed(range(len(shape))):
        if entry.mask >> axis & 1 and (size := shape[axis] // entry.group(axis, len(shape))) > 1:
            strides[axis], stride = stride, stride * size
    if entry.tensor != "weights":
        return _coefficient_params(slot, entry.dtype, out_stride=int(bool(strides)))
    inward, outward = (len(shape) - 2, len(shape) - 1) if isinstance(problem, Matmul) else (1, 0)
    return _coefficient_params(slot, entry.dtype, strides.get(outward, 0)) | {
        "in_stride": strides.get(inward, 0),
        "in_group": entry.group(inward, len(shape)),
        "out_group": entry.group(outward, len(shape)),
    }


def _coefficient_params(slot: int, dtype: str | None, out_stride: int) -> dict[str, Any]:
    return {"slot": slot, "type": dtype, "in_stride": 0, "out_stride": out_stride, "in_group": 1, "out_group": 1}
