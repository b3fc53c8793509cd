"""The ONNX operators that tunery's graph has a word for."""

from collections.abc import Callable

from tunery.graph import ops, sizes
from tunery.graph.nodes import number
from tunery.graph.patterns.matching import Rewrite
from tunery.graph.sizes import Shape, product
from tunery.graph.translating import activation, require
from tunery.primitives.attributes import Activation
from tunery.primitives.errors import Unsupported
from tunery.readers.onnx import quantized
from tunery.readers.onnx.calls import Call
from tunery.readers.onnx.protos import MICROSOFT, kind
from tunery.readers.onnx.shapes import cuts


def _reshape(call: Call) -> Rewrite:
    src = call.tensor()
    is_same = src.type == call.result.type and product(src.shape) == product(call.result.shape)
    require(is_same, ops.Opaque.reason)
    return ops.Reshape(), (src,)


def _cast(call: Call) -> Rewrite:
    return ops.Reshape() if call.tensor().type == call.result.type else ops.Cast(), (call.tensor(),)


def _expand(call: Call) -> Rewrite:
    is_same = product(call.tensor().shape) == product(call.result.shape)
    return ops.Reshape() if is_same else ops.Broadcast(), (call.tensor(),)


def _group_norm(call: Call) -> Rewrite:
    src, scale, shift = map(call.tensor, range(3))
    require(scale.shape == shift.shape == src.shape[1:2], "it has a scale for each group")
    op = ops.GroupNorm(call.given.get("num_groups", src.shape[1]), call.given.get("epsilon", 1e-5))
    return op, (src, scale, shift)


def _dropout(call: Call) -> Rewrite:
    require(not any(call.parameter("training_mode", 2) or ()), "it is in training mode")
    return _reshape(call)


def _transpose(call: Call) -> Rewrite:
    rank = len(call.tensor().shape)
    axes = tuple(call.given.get("perm", reversed(range(rank))))
    require(sorted(axes) == list(range(rank)))
    return ops.Permute(axes), (call.tensor(),)


def _pad(call: Call) -> Rewrite:
    pads, rank = call.parameter("pads", 1), len(call.tensor().shape)
    is_zero = call.given.get("mode", b"constant") == b"constant" and call.parameter("value", 2) in (None, 0, [0])
    require(is_zero and len(pads) == 2 * rank and min(pads) >= 0 and not call.optional(3), ops.Opaque.reason)
    return ops.Pad(tuple(pads[:rank]), tuple(pads[rank:])), (call.tensor(),)


def _concat(call: Call) -> Rewrite:
    parts = tuple(part for part in call.inputs if part and 0 not in part.shape)
    require(parts, "its tensors are empty")
    return ops.Concat(call.given["axis"] % len(call.result.shape)) if len(parts) > 1 else ops.Reshape(), parts


def _slice(call: Call) -> Rewrite:
    src = call.tensor()
    taken = {axis: cut for axis, cut in cuts(call.model.site(call.operator)).items() if cut != (0, src.shape[axis], 1)}
    if not taken:
        return ops.Reshape(), (src,)
    (axis, (start, _, step)), *others = taken.items()
    if others or step != 1 or not isinstance(start, int):
        raise Unsupported(ops.Opaque.reason)
    return ops.Slice(axis, start), (src,)


def _split(call: Call) -> Rewrite:
    axis, results = call.given.get("axis", 0) % len(call.result.shape), list(call.operator.output)
    start = sum(call.model.shape(name)[axis] for name in results[: results.index(call.result.origin)])
    if not isinstance(start, int):
        raise Unsupported(ops.Opaque.reason)
    return ops.Slice(axis, start), (call.tensor(),)


def _window(call: Call, kernel: Shape) -> ops.Window:
    """The trailing padding follows from the output's size, which covers `ceil_mode` and `output_padding`."""
    given, rank = call.given, len(kernel)
    inputs, outputs = call.tensor().shape[2:], call.result.shape[2:]
    stride, dilation = (tuple(given.get(name, (1,) * rank)) for name in ("strides", "dilations"))
    wide, narrow = (outputs, inputs) if kind(call.operator) == "ConvTranspose" else (inputs, outputs)
    axes = zip(wide, narrow, kernel, stride, dilation, strict=True)
    totals = [(count - 1) * s + (k - 1) * d + 1 - size for size, count, k, s, d in axes]
    mode = given.get("auto_pad", b"NOTSET")
    if mode.startswith(b"SAME") or "output_shape" in given:
        begin = tuple((sizes.call("max", total, 0) + (mode != b"SAME_UPPER")) // 2 for total in totals)
    else:
        begin = tuple(given.get("pads", (0,) * rank)[:rank])
    end = tuple(total - pad for total, pad in zip(totals, begin, strict=True))
    return ops.Window(kernel, stride, dilation, begin, end)


def _convolution(call: Call) -> Rewrite:
    weights, transposed = call.tensor(1), kind(call.operator) == "ConvTranspose"
    op = ops.Conv(_window(call, weights.shape[2:]), call.given.get("group", 1), transposed)
    return op, (call.tensor(), weights, call.optional(2))


def _matmul(call: Call) -> Rewrite:
    left, right = call.tensor(0), call.tensor(1)
    require(min(len(left.shape), len(right.shape)) >= 2, "a factor is a vector")
    return ops.MatMul(), (left, right, None)


def _gemm(call: Call) -> Rewrite:
    given, bias, columns = call.given, call.optional(2), call.result.shape[-1]
    require(given.get("alpha", 1) == 1 and (given.get("beta", 1) == 1 or not bias), "it has an alpha or a beta")
    require(not bias or bias.shape in ((columns,), (1, columns)), "it adds more than a bias")
    left, right = (
        call.transposed(call.tensor(position)) if given.get(flag) else call.tensor(position)
        for position, flag in enumerate(("transA", "transB"))
    )
    return ops.MatMul(), (left, right, bias)


def _pool(call: Call) -> Rewrite:
    counts_padding = call.given.get("count_include_pad")
    require(not (counts_padding and call.given.get("ceil_mode")), "it counts the padding and has ceil_mode")
    average = "avg_include_padding" if counts_padding else "avg_exclude_padding"
    window = _window(call, tuple(call.given["kernel_shape"]))
    return ops.Pool("max" if kind(call.operator) == "MaxPool" else average, window), (call.tensor(),)


def _reduction(algorithm: str, spatial: bool = False) -> Callable[[Call], Rewrite]:
    def rule(call: Call) -> Rewrite:
        rank = len(call.tensor().shape)
        axes = range(2, rank) if spatial else call.parameter("axes", 1)
        require(axes or not call.given.get("noop_with_empty_axes"), "it reduces nothing")
        return ops.Reduce(algorithm, tuple(sorted({axis % rank for axis in axes or range(rank)}))), (call.tensor(),)

    return rule


def _batch_norm(call: Call) -> Rewrite:
    training = bool(call.given.get("training_mode")) or len(call.operator.output) > 1
    return ops.BatchNorm(call.given.get("epsilon", 1e-5), training), tuple(map(call.tensor, range(5)))


def _layer_norm(call: Call) -> Rewrite:
    src, parameters = call.tensor(), (call.tensor(1), call.optional(2))
    axes = len(src.shape) - call.given.get("axis", -1) % len(src.shape)
    require(all(each.shape == src.shape[-axes:] for each in parameters if each), "its scale or bias is broadcast")
    rms = kind(call.operator) != "LayerNormalization"
    return ops.LayerNorm(call.given.get("epsilon", 1e-5), axes, rms), (src, *parameters)


def _lrn(call: Call) -> Rewrite:
    given = {"alpha": 1e-4, "beta": 0.75, "bias": 1.0} | call.given
    return ops.LRN(int(given["size"]), given["alpha"], given["beta"], given["bias"]), (call.tensor(),)


def _softmax(call: Call) -> Rewrite:
    src, log = call.tensor(), kind(call.operator) == "LogSoftmax"
    axis = call.given.get("axis", -1 if call.model.opset >= 13 else 1) % len(src.shape)
    if call.model.opset >= 13 or axis == len(src.shape) - 1:
        return ops.Softmax(axis, log), (src,)
    # Before opset 13 it spans all the axes from `axis` on.
    rows = call.step(ops.Reshape(), src, (*src.shape[:axis], product(src.shape[axis:])))
    return ops.Reshape(), (call.step(ops.Softmax(axis, log), rows, rows.shape),)


def _clip(call: Call) -> Activation:
    low, high = call.parameter("min", 1), call.parameter("max", 2)
    require(low is not None and high is not None, "it lacks a bound")
    return Activation("clip", *(bound[0] if isinstance(bound, list) else bound for bound in (low, high)))


def _gelu(call: Call) -> Activation:
    return Activation("gelu_tanh" if call.given.get("approximate") == b"tanh" else "gelu_erf")


def _fast_gelu(call: Call) -> Activation:
    require(not call.optional(1), "it has a bias")
    return Activation("gelu_tanh")


def _elementwise(op: ops.Op, operands: int) -> Callable[[Call], Rewrite]:
    def rule(call: Call) -> Rewrite:
        require("axis" not in call.given, "it broadcasts as before opset 7")
        return op, tuple(map(call.tensor, range(operands)))

    return rule


_FUNCTIONS = {"Erf": "erf", "Sqrt": "sqrt", "Reciprocal": "reciprocal", "IsNaN": "is_nan"}

OPERATORS: dict[str, Callable[[Call], Rewrite]] = {
    **dict.fromkeys(("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"), _reshape),
    **dict.fromkeys(("Cast", "CastLike"), _cast),
    "Expand": _expand,
    "Dropout": _dropout,
    "Transpose": _transpose,
    "Pad": _pad,
    "Concat": _concat,
    "Slice": _slice,
    "Split": _split,
    "Neg": lambda call: (ops.Arithmetic("mul"), (call.tensor(), number(-1.0))),
    **dict.fromkeys(("Conv", "ConvTranspose"), _convolution),
    "MatMul": _matmul,
    "Gemm": _gemm,
    **dict.fromkeys(("MaxPool", "AveragePool"), _pool),
    "GlobalMaxPool": _reduction("max", spatial=True),
    "GlobalAveragePool": _reduction("mean", spatial=True),
    **{f"Reduce{name}": _reduction(name.lower()) for name in ("Mean", "Sum", "Max")},
    "BatchNormalization": _batch_norm,
    **dict.fromkeys(("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"), _layer_norm),
    **dict.fromkeys(("GroupNormalization", "InstanceNormalization"), _group_norm),
    "LRN": _lrn,
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax),
    "Relu": activation(lambda _: Activation("relu")),
    "LeakyRelu": activation(lambda call: Activation("relu", call.given.get("alpha", 0.01))),
    "Elu": activation(lambda call: Activation("elu", call.given.get("alpha", 1.0))),
    "Swish": activation(lambda call: Activation("swish", call.given.get("alpha", 1.0))),
    "Sigmoid": activation(lambda _: Activation("logistic")),
    "Tanh": activation(lambda _: Activation("tanh")),
    "HardSwish": activation(lambda _: Activation("hardswish", 1 / 6, 0.5)),
    "Gelu": activation(_gelu),
    f"{MICROSOFT}.Gelu": activation(_gelu),
    f"{MICROSOFT}.FastGelu": activation(_fast_gelu),
    f"{MICROSOFT}.QuickGelu": activation(lambda call: Activation("swish", call.given.get("alpha", 1.702))),
    "Clip": activation(_clip),
    **{name: _elementwise(ops.Arithmetic(name.lower()), 2) for name in ("Add", "Sub", "Div", "Pow")},
    **{name: _elementwise(ops.Function(function), 1) for name, function in _FUNCTIONS.items()},
    "Mul": lambda call: quantized.scaled_product(call) or _elementwise(ops.Arithmetic("mul"), 2)(call),
    **dict.fromkeys(("QuantizeLinear", f"{MICROSOFT}.QuantizeLinear"), quantized.quantize),
    **dict.fromkeys(("DequantizeLinear", f"{MICROSOFT}.DequantizeLinear"), quantized.dequantize),
    f"{MICROSOFT}.MatMulNBits": quantized.n_bits_product,
    f"{MICROSOFT}.DynamicQuantizeMatMul": quantized.dynamic_product,
    f"{MICROSOFT}.MatMulIntegerToFloat": quantized.product_to_float,
    "Where": _elementwise(ops.Function("where"), 3),
}
