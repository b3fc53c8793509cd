"""Activations as primitives of their own, and softmax."""

from dataclasses import dataclass, replace

from tunery.primitives import checks, spelling
from tunery.primitives.attributes import ACTIVATIONS, Attributes, PostOp, activation_parameters, canonical_post_ops
from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.layouts import PLAIN, canonical_layout, channel_layout, given_layout
from tunery.primitives.likeness import Likeness, family, variant
from tunery.primitives.problem import BACKWARD_DATA, FORWARD, Problem, Tensors, TensorSpec, post_op_tensors

GRADIENTS_FROM_DST = ("relu", "logistic", "tanh", "elu", "clip_v2", "exp")


@dataclass(frozen=True, kw_only=True)
class Eltwise(Problem):
    """`from_dst` takes the gradient from the saved output rather than from src."""

    op = "eltwise"
    directions = (FORWARD, BACKWARD_DATA)

    shape: tuple[int, ...]
    algorithm: str = "relu"
    alpha: float = 0.0
    beta: float = 0.0
    from_dst: bool = False
    type: str = "f32"
    layout: str = PLAIN
    post_ops: tuple[PostOp, ...] = ()

    def _canonicalize(self) -> None:
        shape = checks.shape("shape", self.shape)
        alpha, beta = activation_parameters(self.algorithm, self.alpha, self.beta)
        forward = self.direction == FORWARD
        checks.settle(
            self,
            shape=shape,
            algorithm=self.algorithm.removesuffix("_v2") if forward else self.algorithm,
            alpha=alpha,
            beta=beta,
            from_dst=bool(self.from_dst) and not forward,
            type=checks.choice("eltwise type", self.type, FLOAT_TYPES),
            layout=canonical_layout(given_layout(self.op, self.layout), shape),
            post_ops=canonical_post_ops(self.post_ops, shape, self.type),
        )
        if self.post_ops and not forward:
            raise InvalidProblem("post-ops apply only to the forward direction")
        if self.from_dst and self.algorithm not in GRADIENTS_FROM_DST:
            raise Unsupported(f"the gradient of {self.algorithm} cannot be taken from dst")
        if self.from_dst and self.algorithm in ("relu", "elu") and alpha < 0:
            raise InvalidProblem(f"the gradient of {self.algorithm} from dst needs alpha >= 0, not {alpha}")

    def _inputs(self) -> Tensors:
        data = TensorSpec(self.shape, self.type, self.layout)
        if self.direction == FORWARD:
            return {"src": data, **post_op_tensors(self.post_ops, self.shape, self.layout)}
        return {"dst" if self.from_dst else "src": data, "diff_dst": data}

    def _outputs(self) -> Tensors:
        return {"dst" if self.direction == FORWARD else "diff_src": TensorSpec(self.shape, self.type, self.layout)}

    @property
    def attributes(self) -> Attributes:
        return Attributes(self.post_ops)

    @property
    def likeness(self) -> Likeness:
        return Likeness(self._sizes(), family(type=self.type), variant(layout=self.layout, algorithm=self.algorithm))

    def may_overwrite(self, name: str) -> bool:
        """Each element is read just before the same one is written."""
        return True

    def gradients(self, *, data: bool, weights: bool) -> tuple[Problem, ...]:
        if self.post_ops:
            return super().gradients(data=data, weights=weights)
        return (replace(self, direction=BACKWARD_DATA),)

    def _words(self) -> list[str]:
        parameters = (f"--alpha={spelling.number(self.alpha)}", f"--beta={spelling.number(self.beta)}")
        return [
            "--dir=BWD_D" if self.direction != FORWARD else "",
            *spelling.type_and_tag(self.type, self.layout, len(self.shape)),
            f"--alg={self.algorithm}{'_dst' if self.from_dst else ''}",
            *parameters[: ACTIVATIONS[self.algorithm]],
            spelling.post_ops(self.post_ops),
            spelling.dims(self.shape),
        ]


@dataclass(frozen=True, kw_only=True)
class Softmax(Problem):
    """Softmax along `axis`, or its logarithm. `dst_type` defaults to `src_type`. Its gradient is taken from dst."""

    op = "softmax"
    directions = (FORWARD, BACKWARD_DATA)

    shape: tuple[int, ...]
    axis: int = -1
    log: bool = False
    src_type: str = "f32"
    dst_type: str = ""
    layout: str = PLAIN

    def _canonicalize(self) -> None:
        shape = checks.shape("shape", self.shape)
        checks.settle(
            self,
            shape=shape,
            axis=checks.axis(self.axis, len(shape)),
            log=bool(self.log),
            src_type=checks.choice("softmax src type", self.src_type, FLOAT_TYPES),
            dst_type=checks.choice("softmax dst type", self.dst_type or self.src_type, FLOAT_TYPES),
            layout=channel_layout("src", given_layout(self.op, self.layout), shape),
        )

    def _inputs(self) -> Tensors:
        if self.direction == FORWARD:
            return {"src": TensorSpec(self.shape, self.src_type, self.layout)}
        return dict.fromkeys(("dst", "diff_dst"), TensorSpec(self.shape, self.dst_type, self.layout))

    def _outputs(self) -> Tensors:
        if self.direction == FORWARD:
            return {"dst": TensorSpec(self.shape, self.dst_type, self.layout)}
        return {"diff_src": TensorSpec(self.shape, self.src_type, self.layout)}

    @property
    def in_first_release(self) -> bool:
        return self.direction == FORWARD

    @property
    def likeness(self) -> Likeness:
        return Likeness(
            self._sizes(), family(src_type=self.src_type), variant(layout=self.layout, dst_type=self.dst_type)
        )

    def _words(self) -> list[str]:
        return [
            "--engine=gpu --dir=BWD_D" if self.direction != FORWARD else "",
            *spelling.sdt_and_ddt(self.src_type, self.dst_type),
            spelling.option("stag", spelling.tag(self.layout, len(self.shape)), PLAIN),
            "--alg=LOGSOFTMAX" if self.log else "",
            f"--axis={self.axis}",
            spelling.dims(self.shape),
        ]
