"""Hands a lowered contraction, with its attributes, to a C++ kernel."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

from tunery.native import _core, tensors
from tunery.native.contraction.form import AXES, DST, Form
from tunery.native.contraction.layouts import resolve_layouts
from tunery.native.contraction.lowering import has_tensor_bias
from tunery.native.params import KernelParams
from tunery.native.params.convolution import AttributesParams, Coefficients, Packing, PostOpParams, ViewParams
from tunery.native.params.dtype import DType
from tunery.native.params.gradient import BiasGradientParams
from tunery.native.params.steps import Combine, StepParams
from tunery.native.plan import NativePlan, slots
from tunery.native.post_ops import step_params
from tunery.native.solver import Arrays
from tunery.primitives.attributes import Activation, Binary, Quantization
from tunery.primitives.contraction import Contraction
from tunery.primitives.layouts import ANY, parse_layout
from tunery.primitives.matmul import Matmul
from tunery.primitives.target import Target


class ContractionPlan(NativePlan):
    def __init__(self, problem: Contraction, target: Target, layout: str, params: KernelParams) -> None:
        super().__init__(problem, target, params)
        weights = problem.inputs.get("weights")
        self._weights = weights and replace(weights, layout=resolve_layouts(problem, layout)["weights"])

    def pack(self, arrays: Arrays) -> _core.Packed:
        if self._weights:
            arrays = {**arrays, "weights": tensors.converted(arrays["weights"], self._weights)}
        return super().pack(arrays)


def find_quantization(entries: tuple[Quantization, ...], tensor: str) -> Quantization | None:
    return next((entry for entry in entries if entry.tensor == tensor), None)


def usual_packing(problem: Contraction) -> Packing:
    return Packing.ahead if problem.weights_layout == ANY else Packing.each_run


def bias_gradient_params(problem: Contraction, layout: str) -> BiasGradientParams | None:
    """It sums all of diff_dst, of which the form of a transposed convolution may reach only a part."""
    slot = slots(problem)
    if "diff_bias" not in slot:
        return None
    shape = problem.shapes["dst"]
    parsed = parse_layout(resolve_layouts(problem, layout)["diff_dst"], len(shape))
    strides, absent = parsed.strides(shape), AXES + 1 - len(shape)
    diff_dst = ViewParams(
        slot=slot["diff_dst"],
        type=DType[problem.dst_type],
        batch_strides=[],
        strides=[strides[0], *[0] * absent, *strides[2:]],
        channel_stride=strides[1],
        block=parsed.block(1) if parsed.blocks else 0,
    )
    return BiasGradientParams(
        slot=slot["diff_bias"],
        type=DType[problem.tensors["diff_bias"].type],
        diff_dst=diff_dst,
        channels=shape[1],
        positions=[shape[0], *[1] * absent, *shape[2:]],
    )


def attributes_params(problem: Contraction, form: Form, integer_sums: bool = False) -> AttributesParams:
    slot = slots(problem)

    def scales(tensor: str) -> Coefficients | None:
        entry = find_quantization(problem.scales, tensor)
        return _coefficients(problem, entry, f"{tensor}_scales") if entry else None

    def zero_points(tensor: str) -> Coefficients | None:
        entry = find_quantization(problem.zero_points, tensor)
        return _coefficients(problem, entry, f"{tensor}_zero_points") if entry else None

    bias = None
    if "bias" in slot and not has_tensor_bias(problem):
        varies = problem.shapes["bias"][-1] > 1
        bias = Coefficients(slot=slot["bias"], type=DType[problem.tensors["bias"].type], out_stride=int(varies))
    dequantized = problem.converts_weights
    untouched = not (problem.bias_type or problem.post_ops or problem.scales or "dst_zero_points" in slot)
    return AttributesParams(
        src_scales=scales("src"),
        src_zero_points=zero_points("src"),
        weights_scales=None if dequantized else scales("weights"),
        dequantize_scales=scales("weights") if dequantized else None,
        weights_zero_points=zero_points("weights"),
        bias=bias,
        post_ops=_post_ops(problem, form, slot),
        dst_scales=scales("dst"),
        dst_zero_points=zero_points("dst"),
        raw=integer_sums and problem.dst_type == "s32" and untouched,
    )


def _post_ops(problem: Contraction, form: Form, slot: Mapping[str, int]) -> list[PostOpParams]:
    post_ops = []
    if has_tensor_bias(problem):
        post_ops.append(PostOpParams(step=StepParams(combine=Combine.add), operand=form.view("bias", slot)))
    binaries = itertools.count()
    for post_op in problem.post_ops:
        if isinstance(post_op, Activation):
            operand = None
        elif isinstance(post_op, Binary):
            operand = form.view(f"post_{next(binaries)}", slot)
        else:
            operand = replace(form.view(DST, slot), type=DType[post_op.dtype or problem.dst_type])
        post_ops.append(PostOpParams(step=step_params(post_op), operand=operand))
    return post_ops


def _coefficients(problem: Contraction, entry: Quantization, name: str) -> Coefficients:
    """Those of src and dst vary along their channels at most, which C++ reads as out channels."""
    slot, dtype, shape = slots(problem)[name], DType[problem.tensors[name].type], problem.shapes[entry.tensor]
    strides, stride = {}, 1
    for axis in reversed(range(len(shape))):
        if entry.mask >> axis & 1 and (size := shape[axis] // entry.group(axis, len(shape))) > 1:
            strides[axis], stride = stride, stride * size
    if entry.tensor != "weights":
        return Coefficients(slot=slot, type=dtype, out_stride=int(bool(strides)))
    inward, outward = (len(shape) - 2, len(shape) - 1) if isinstance(problem, Matmul) else (1, 0)
    return Coefficients(
        slot=slot,
        type=dtype,
        in_stride=strides.get(inward, 0),
        out_stride=strides.get(outward, 0),
        in_group=entry.group(inward, len(shape)),
        out_group=entry.group(outward, len(shape)),
    )
