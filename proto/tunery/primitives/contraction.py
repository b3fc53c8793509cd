"""What the primitives that multiply a source by weights share: types, attributes and tensors per direction."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tunery.primitives import checks, spelling
from tunery.primitives.attributes import Attributes, PostOp, Quantization, canonical_post_ops, canonical_quantization
from tunery.primitives.dtypes import ALL_TYPES, FLOAT_TYPES, INT4_TYPES, INT8_TYPES, INTEGER_RANGES
from tunery.primitives.errors import InvalidProblem, InvalidTensor, Unsupported
from tunery.primitives.layouts import ANY
from tunery.primitives.likeness import Likeness, family, variant
from tunery.primitives.problem import (
    BACKWARD_DATA,
    BACKWARD_WEIGHTS,
    FORWARD,
    Problem,
    Tensors,
    TensorSpec,
    post_op_tensors,
    quantization_tensors,
)

ACCUMULATION_MODES = ("strict", "relaxed", "any", "f32", "f16", "s32")
FPMATH_MODES = ("strict", "tf32", "bf16", "f16", "any")
MAX_ZERO_POINT = 255  # int8 kernels hold an operand less its zero point in a narrow type


@dataclass(frozen=True, kw_only=True)
class Contraction(Problem):
    """Types and layouts are named for the forward tensors and hold for their gradients too.

    `weights_type` and `dst_type` default to `src_type` (s8 weights under an integer source). `bias_type` adds a bias,
    or its gradient for `bwd_weights`. With a `src_quantization_group`, the source is first rounded to int8, with a
    scale for each run of that many values along the reduction.
    """

    src_type: str = "f32"
    weights_type: str = ""
    dst_type: str = ""
    bias_type: str | None = None
    src_layout: str = ANY
    weights_layout: str = ANY
    dst_layout: str = ANY
    post_ops: tuple[PostOp, ...] = ()
    scales: tuple[Quantization, ...] = ()
    zero_points: tuple[Quantization, ...] = ()
    accumulation: str = "strict"
    fpmath: str = "strict"
    src_quantization_group: int = 0

    @property
    @abstractmethod
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of `src`, `weights`, `bias` and `dst`."""

    @property
    @abstractmethod
    def reduction(self) -> int:
        """How many products at most are summed into one output."""

    @abstractmethod
    def _canonicalize_shapes(self) -> None:
        """Validates sizes and layouts."""

    @abstractmethod
    def _channel_masks(self) -> tuple[int, int, int, int]:
        """The mask bits of src's channels, the weights' inputs and outputs, and dst's channels."""

    @property
    def is_integer(self) -> bool:
        return self.src_type in INT8_TYPES

    @property
    def converts_weights(self) -> bool:
        """Whether integer weights stand for floating-point ones."""
        return self.weights_type not in FLOAT_TYPES and not self.is_integer

    @property
    def packed_inputs(self) -> tuple[str, ...]:
        """Weights take their zero points with them, and their scales too if they stand for floating-point ones."""
        if self.weights_layout != ANY:
            return ()
        names = ("weights", *["weights_scales"] * self.converts_weights, "weights_zero_points")
        return tuple(name for name in names if name in self.inputs)

    @property
    def is_linear(self) -> bool:
        """Whether it multiplies rows by one matrix of weights."""
        return False

    @property
    def needs_compression(self) -> bool:
        """Whether only a kernel that is made for compressed weights can run it."""
        return self.weights_type in INT4_TYPES or self.src_quantization_group > 0

    @property
    def in_first_release(self) -> bool:
        has_known_weights = self.direction != FORWARD or self.weights_type in (self.src_type, *INT8_TYPES)
        has_known_zero_points = all(each.dtype in ("s32", *INT8_TYPES) for each in self.zero_points)
        return has_known_weights and has_known_zero_points and not self.src_quantization_group

    @property
    def attributes(self) -> Attributes:
        return Attributes(self.post_ops, self.scales, self.zero_points)

    @property
    def is_repeatable(self) -> bool:
        return self.accumulation not in ("relaxed", "any")

    @property
    def may_narrow(self) -> bool:
        return self.fpmath != "strict"

    @property
    def likeness(self) -> Likeness:
        return self._likeness({}, {})

    def _likeness(self, own_family: Mapping[str, Any], own_variant: Mapping[str, Any]) -> Likeness:
        return Likeness(
            self._sizes(),
            family(src_type=self.src_type, weights_type=self.weights_type, **own_family),
            variant(
                dst_type=self.dst_type,
                fpmath=self.fpmath,
                src_layout=self.src_layout,
                weights_layout=self.weights_layout,
                dst_layout=self.dst_layout,
                **own_variant,
            ),
        )

    def check_values(self, arrays: Mapping[str, Any]) -> None:
        for name, spec in self.inputs.items():
            if spec.type in INT4_TYPES and name in arrays:
                least, most = INTEGER_RANGES[spec.type]
                if arrays[name].min() < least or arrays[name].max() > most:
                    raise InvalidTensor(
                        f"{name} are {spec.type}, so each byte must hold one value from {least} to {most}"
                    )
        for name in ("src_zero_points", "weights_zero_points") if self.is_integer else ():
            if name in arrays and (beyond := np.abs(arrays[name].astype(np.int64)) > MAX_ZERO_POINT).any():
                raise InvalidTensor(
                    f"{name} of an int8 product must be between {-MAX_ZERO_POINT} and {MAX_ZERO_POINT}, "
                    f"not {arrays[name][beyond][0]}"
                )

    def gradients(self, *, data: bool, weights: bool) -> tuple[Problem, ...]:
        if self.attributes or self.needs_compression:
            return super().gradients(data=data, weights=weights)
        wanted = {BACKWARD_DATA: data, BACKWARD_WEIGHTS: weights}
        return tuple(self._gradient(direction) for direction in wanted if wanted[direction])

    def _gradient(self, direction: str) -> Problem:
        return replace(self, direction=direction)

    def _canonicalize(self) -> None:
        self._canonicalize_types()
        self._canonicalize_shapes()
        self._canonicalize_compression()
        if self.direction != FORWARD and self.attributes:
            raise InvalidProblem("post-ops, scales and zero points apply only to the forward direction")
        shapes = self.shapes
        src_channels, weights_in, weights_out, dst_channels = self._channel_masks()
        # Only weights that are converted to floating point may vary their scales along the reduction.
        converted = self.converts_weights
        weights = weights_out | (weights_in if converted else 0)
        scale_masks = {"src": 0, "weights": weights, "dst": dst_channels}
        zero_point_masks = {"src": src_channels} if self.is_integer else {}
        zero_point_masks |= {"weights": weights} if self.weights_type not in FLOAT_TYPES else {}
        zero_point_masks |= {"dst": dst_channels}
        checks.settle(
            self,
            post_ops=canonical_post_ops(self.post_ops, shapes["dst"], self.dst_type),
            scales=canonical_quantization("scales", self.scales, shapes, scale_masks),
            zero_points=canonical_quantization(
                "zero_points", self.zero_points, shapes, zero_point_masks, ["weights"] * converted
            ),
        )
        grouped = any(entry.groups for entry in self.scales + self.zero_points)
        if grouped and not (converted and weights_in):
            raise Unsupported("scales and zero points in groups need integer weights under a floating-point matmul")

    def _canonicalize_compression(self) -> None:
        group = checks.integer("src_quantization_group", self.src_quantization_group, 0)
        checks.settle(self, src_quantization_group=group)
        if group and not self.converts_weights:
            raise Unsupported("only a floating-point source under integer weights is quantized on the fly")
        shorter = self.direction == FORWARD and self.src_type == "f32" and self.weights_type in ("bf16", "f16")
        if (self.needs_compression or shorter) and not self.is_linear:
            what = "a source that is quantized on the fly" if group else f"types {self.src_type}:{self.weights_type}"
            raise Unsupported(f"{self.op} with {what} is supported only as rows times one matrix of weights")
        if group and self.reduction % group:
            raise InvalidProblem(f"src_quantization_group must divide the reduction, {self.reduction}, but is {group}")

    def _canonicalize_types(self) -> None:
        src = checks.choice("src type", self.src_type, FLOAT_TYPES + INT8_TYPES)
        usual_weights = "s8" if self.is_integer else src
        weights = checks.choice("weights type", self.weights_type or usual_weights, ALL_TYPES + INT4_TYPES)
        dst = checks.choice("dst type", self.dst_type or src, ALL_TYPES)
        if self.direction == FORWARD:
            floats = FLOAT_TYPES if src == "f32" else (src,)
            supported = weights == "s8" if self.is_integer else weights in (*floats, *INT8_TYPES, *INT4_TYPES)
        else:
            operand, result = (weights, src) if self.direction == BACKWARD_DATA else (src, weights)
            supported = operand == dst and dst in FLOAT_TYPES and result in (dst, "f32")
        if not supported:
            raise Unsupported(f"{self.op} {self.direction} with types {src}:{weights}:{dst} is not supported")
        bias = None if self.direction == BACKWARD_DATA else self.bias_type
        if bias is not None:
            checks.choice("bias type", bias, ALL_TYPES if self.direction == FORWARD else FLOAT_TYPES)
        accumulation = checks.choice("accumulation mode", self.accumulation, ACCUMULATION_MODES)
        if accumulation == ("s32" if self.is_integer else "f32"):
            accumulation = "strict"
        elif accumulation == "s32":
            raise InvalidProblem(f"accumulation in s32 needs an integer source, not {src}")
        fpmath = checks.choice("fpmath mode", self.fpmath, FPMATH_MODES)
        narrowable = (src if self.direction == FORWARD else dst) == "f32"
        checks.settle(
            self,
            weights_type=weights,
            dst_type=dst,
            bias_type=bias,
            accumulation=accumulation,
            fpmath=fpmath if narrowable else "strict",
        )

    def _spec(self, name: str) -> TensorSpec:
        if name == "bias":
            return TensorSpec(self.shapes[name], str(self.bias_type))
        return TensorSpec(self.shapes[name], getattr(self, f"{name}_type"), getattr(self, f"{name}_layout"))

    def _inputs(self) -> Tensors:
        if self.direction == BACKWARD_DATA:
            return {"diff_dst": self._spec("dst"), "weights": self._spec("weights")}
        if self.direction != FORWARD:
            return {"src": self._spec("src"), "diff_dst": self._spec("dst")}
        return {
            **{name: self._spec(name) for name in ("src", "weights", "bias")[: 3 if self.bias_type else 2]},
            **quantization_tensors("scales", self.scales, self.shapes),
            **quantization_tensors("zero_points", self.zero_points, self.shapes),
            **post_op_tensors(self.post_ops, self.shapes["dst"], self.dst_layout),
        }

    def _outputs(self) -> Tensors:
        if self.direction == FORWARD:
            return {"dst": self._spec("dst")}
        if self.direction == BACKWARD_DATA:
            return {"diff_src": self._spec("src")}
        return {f"diff_{name}": self._spec(name) for name in ("weights", "bias")[: 2 if self.bias_type else 1]}

    def _direction_word(self) -> str:
        return "--dir=" + {FORWARD: "FWD_I", BACKWARD_DATA: "BWD_D", BACKWARD_WEIGHTS: "BWD_W"}[self.direction]

    def _product_words(self, grouped_weights_tag: str = "") -> list[str]:
        """Weights in groups have an axis more in benchdnn, and so a tag of their own."""
        rank, grouped = len(self.shapes["weights"]), bool(grouped_weights_tag)
        per_output = self._channel_masks()[2]
        return [
            spelling.option("dt", spelling.alike(self.src_type, self.weights_type, self.dst_type), "f32"),
            spelling.option("bia-dt", self.bias_type, None),
            spelling.option("stag", spelling.tag(self.src_layout, rank), ANY),
            spelling.option("wtag", grouped_weights_tag or spelling.tag(self.weights_layout, rank), ANY),
            spelling.option("dtag", spelling.tag(self.dst_layout, len(self.shapes["dst"])), ANY),
            spelling.quantization("scales", self.scales, per_output, grouped),
            spelling.quantization("zero-points", self.zero_points, per_output, grouped),
            spelling.post_ops(self.post_ops),
            spelling.option("attr-acc-mode", self.accumulation, "strict"),
            spelling.option("attr-fpmath", self.fpmath + (":true" if self.converts_weights else ""), "strict"),
            spelling.option("src-dyn-quant-group-size", self.src_quantization_group, 0),
        ]
