"""Batch, layer and local response normalization. Statistics, scale and shift are always f32."""

from dataclasses import dataclass, replace
from typing import Self

from tunery.primitives import checks, spelling
from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import PLAIN, canonical_layout, channel_layout, given_layout, is_layout
from tunery.primitives.likeness import Likeness, family, variant
from tunery.primitives.problem import (
    BACKWARD_DATA,
    BACKWARD_WEIGHTS,
    DIRECTIONS,
    FORWARD,
    Problem,
    Tensors,
    TensorSpec,
)


def _direction_word(direction: str, training: bool) -> str:
    forward = "FWD_D" if training else "FWD_I"
    return "--dir=" + {FORWARD: forward, BACKWARD_DATA: "BWD_D", BACKWARD_WEIGHTS: "BWD_DW"}[direction]


def _present(**tensors: tuple[bool, TensorSpec]) -> Tensors:
    return {name: spec for name, (present, spec) in tensors.items() if present}


@dataclass(frozen=True, kw_only=True)
class BatchNorm(Problem):
    """Per channel, with the population variance.

    `global_stats` takes mean and variance as inputs; otherwise they come from the batch, and `training` returns them.
    `relu` is fused, and in training it records which outputs were positive in a u8 `workspace` for the gradients.
    `bwd_weights` gives `diff_src` and the gradients of scale and shift.
    """

    op = "bnorm"
    directions = DIRECTIONS

    shape: tuple[int, ...]
    training: bool = False
    global_stats: bool = False
    scale: bool = False
    shift: bool = False
    relu: bool = False
    epsilon: float = 1e-5
    type: str = "f32"
    layout: str = PLAIN

    def _canonicalize(self) -> None:
        shape = checks.shape("shape", self.shape, 2, 5)
        if self.direction == BACKWARD_WEIGHTS and not (self.scale or self.shift):
            checks.settle(self, direction=BACKWARD_DATA)
        training_shows = self.direction == FORWARD and (self.relu or not self.global_stats)
        checks.settle(
            self,
            shape=shape,
            training=bool(self.training and training_shows),
            global_stats=bool(self.global_stats),
            scale=bool(self.scale),
            shift=bool(self.shift) and self.direction != BACKWARD_DATA,
            relu=bool(self.relu),
            epsilon=checks.epsilon(self.epsilon),
            type=checks.choice("bnorm type", self.type, FLOAT_TYPES),
            layout=channel_layout("src", given_layout(self.op, self.layout), shape),
        )

    def _specs(self) -> tuple[TensorSpec, TensorSpec, TensorSpec]:
        data = TensorSpec(self.shape, self.type, self.layout)
        return data, TensorSpec(self.shape[1:2], "f32"), TensorSpec(self.shape, "u8", self.layout)

    def _inputs(self) -> Tensors:
        data, channel, workspace = self._specs()
        backward = self.direction != FORWARD
        return _present(
            src=(True, data),
            diff_dst=(backward, data),
            mean=(backward or self.global_stats, channel),
            variance=(backward or self.global_stats, channel),
            scale=(self.scale, channel),
            shift=(self.shift and not backward, channel),
            workspace=(self.relu and backward, workspace),
        )

    def _outputs(self) -> Tensors:
        data, channel, workspace = self._specs()
        return _present(
            dst=(self.direction == FORWARD, data),
            mean=(self.training and not self.global_stats, channel),
            variance=(self.training and not self.global_stats, channel),
            workspace=(self.training and self.relu, workspace),
            diff_src=(self.direction != FORWARD, data),
            diff_scale=(self.direction == BACKWARD_WEIGHTS and self.scale, channel),
            diff_shift=(self.direction == BACKWARD_WEIGHTS and self.shift, channel),
        )

    @property
    def likeness(self) -> Likeness:
        return Likeness(self._sizes(), family(type=self.type), variant(layout=self.layout))

    def without_values(self) -> Self:
        return replace(self, epsilon=1.0)

    def gradients(self, *, data: bool, weights: bool) -> tuple[Problem, ...]:
        return (replace(self, direction=BACKWARD_WEIGHTS if weights else BACKWARD_DATA),)

    def _words(self) -> list[str]:
        epsilon = f"eps{spelling.number(self.epsilon)}" if self.epsilon != spelling.BENCHDNN_EPSILON else ""
        return [
            _direction_word(self.direction, self.training),
            *spelling.type_and_tag(self.type, self.layout, len(self.shape)),
            spelling.norm_flags(global_stats=self.global_stats, scale=self.scale, shift=self.shift, relu=self.relu),
            spelling.activation_keys(self.shape) + epsilon,
        ]


@dataclass(frozen=True, kw_only=True)
class LayerNorm(Problem):
    """Over the last axis, which is innermost in memory. Flags are BatchNorm's; `rms` takes the mean as zero."""

    op = "lnorm"
    directions = DIRECTIONS

    shape: tuple[int, ...]
    training: bool = False
    global_stats: bool = False
    scale: bool = False
    shift: bool = False
    rms: bool = False
    epsilon: float = 1e-5
    src_type: str = "f32"
    dst_type: str = ""
    layout: str = PLAIN

    def _canonicalize(self) -> None:
        shape = checks.shape("shape", self.shape, 2)
        if self.direction == BACKWARD_WEIGHTS and not (self.scale or self.shift):
            checks.settle(self, direction=BACKWARD_DATA)
        checks.settle(
            self,
            shape=shape,
            training=bool(self.training and not self.global_stats and self.direction == FORWARD),
            **{flag: bool(getattr(self, flag)) for flag in ("global_stats", "scale", "rms")},
            shift=bool(self.shift) and self.direction != BACKWARD_DATA,
            epsilon=checks.epsilon(self.epsilon),
            src_type=checks.choice("lnorm src type", self.src_type, FLOAT_TYPES),
            dst_type=checks.choice("lnorm dst type", self.dst_type or self.src_type, FLOAT_TYPES),
            layout=canonical_layout(given_layout(self.op, self.layout), shape),
        )
        if not is_layout(self.layout, PLAIN, shape):
            raise Unsupported(f"lnorm in layout {self.layout} is not supported; use {PLAIN}")

    def _statistics(self, present: bool) -> Tensors:
        row = TensorSpec(self.shape[:-1], "f32")
        return _present(mean=(present and not self.rms, row), variance=(present, row))

    def _inputs(self) -> Tensors:
        column, backward = TensorSpec(self.shape[-1:], "f32"), self.direction != FORWARD
        return {
            "src": TensorSpec(self.shape, self.src_type, self.layout),
            **_present(diff_dst=(backward, TensorSpec(self.shape, self.dst_type, self.layout))),
            **self._statistics(backward or self.global_stats),
            **_present(scale=(self.scale, column), shift=(self.shift and not backward, column)),
        }

    def _outputs(self) -> Tensors:
        if self.direction == FORWARD:
            return {"dst": TensorSpec(self.shape, self.dst_type, self.layout), **self._statistics(self.training)}
        column, weights = TensorSpec(self.shape[-1:], "f32"), self.direction == BACKWARD_WEIGHTS
        return {
            "diff_src": TensorSpec(self.shape, self.src_type, self.layout),
            **_present(diff_scale=(weights and self.scale, column), diff_shift=(weights and self.shift, column)),
        }

    @property
    def in_first_release(self) -> bool:
        return self.direction == FORWARD

    @property
    def likeness(self) -> Likeness:
        return Likeness(
            self._sizes(), family(src_type=self.src_type), variant(layout=self.layout, dst_type=self.dst_type)
        )

    def without_values(self) -> Self:
        return replace(self, epsilon=1.0)

    def _words(self) -> list[str]:
        return [
            "--engine=gpu" if self.direction != FORWARD else "",
            _direction_word(self.direction, self.training),
            *spelling.type_and_tag(spelling.alike(self.src_type, self.dst_type), self.layout, len(self.shape)),
            spelling.norm_flags(global_stats=self.global_stats, scale=self.scale, shift=self.shift, rms=self.rms),
            spelling.option("eps", spelling.number(self.epsilon), spelling.number(spelling.BENCHDNN_EPSILON)),
            spelling.dims(self.shape),
        ]


@dataclass(frozen=True, kw_only=True)
class LRN(Problem):
    """x * (k + alpha / m * sum of squares) ** -beta over `size` channels, or `size` positions per axis `within` one."""

    op = "lrn"
    directions = (FORWARD, BACKWARD_DATA)

    shape: tuple[int, ...]
    size: int = 5
    alpha: float = 1e-4
    beta: float = 0.75
    k: float = 1.0
    within: bool = False
    type: str = "f32"
    layout: str = PLAIN

    def _canonicalize(self) -> None:
        shape = checks.shape("shape", self.shape, 2, 5)
        checks.settle(
            self,
            shape=shape,
            size=checks.integer("size", self.size),
            **{name: checks.real(name, getattr(self, name)) for name in ("alpha", "beta", "k")},
            within=bool(self.within),
            type=checks.choice("lrn type", self.type, FLOAT_TYPES),
            layout=channel_layout("src", given_layout(self.op, self.layout), shape),
        )
        if self.alpha < 0 or self.k <= 0:
            raise Unsupported(f"lrn needs alpha >= 0 and k > 0, not {self.alpha} and {self.k}")

    def _inputs(self) -> Tensors:
        names = ("src",) if self.direction == FORWARD else ("src", "diff_dst")
        return dict.fromkeys(names, TensorSpec(self.shape, self.type, self.layout))

    def _outputs(self) -> Tensors:
        return {"dst" if self.direction == FORWARD else "diff_src": TensorSpec(self.shape, self.type, self.layout)}

    @property
    def likeness(self) -> Likeness:
        return Likeness(self._sizes(), family(type=self.type), variant(layout=self.layout))

    def gradients(self, *, data: bool, weights: bool) -> tuple[Problem, ...]:
        return (replace(self, direction=BACKWARD_DATA),)

    def _words(self) -> list[str]:
        alpha, beta, k = map(spelling.number, (self.alpha, self.beta, self.k))
        return [
            "--dir=BWD_D" if self.direction != FORWARD else "",
            *spelling.type_and_tag(self.type, self.layout, len(self.shape)),
            "--alg=WITHIN" if self.within else "",
            f"{spelling.activation_keys(self.shape)}_ls{self.size}alpha{alpha}beta{beta}k{k}",
        ]
