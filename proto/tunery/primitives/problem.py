"""All that shared code may ask of a problem. Each primitive answers for itself."""

import dataclasses
import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from tunery.primitives import checks
from tunery.primitives.attributes import Attributes, Binary, PostOp, Quantization, Sum, broadcast_shape
from tunery.primitives.builds import FIRST_CPU_SOLVERS
from tunery.primitives.dtypes import NUMPY_TYPES, TYPE_BYTES
from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import ANY, PLAIN, canonical_layout, parse_layout
from tunery.primitives.likeness import Likeness

KEY_VERSION = 1
FORWARD, BACKWARD_DATA, BACKWARD_WEIGHTS = DIRECTIONS = ("fwd", "bwd_data", "bwd_weights")


@dataclass(frozen=True)
class TensorSpec:
    """A tensor's logical shape, element type and layout tag. One with a `default` may be left out of a call."""

    shape: tuple[int, ...]
    type: str
    layout: str = PLAIN
    default: float | None = None

    def __post_init__(self) -> None:
        checks.settle(self, layout=canonical_layout(self.layout, self.shape) if self.shape else "")

    @property
    def dtype(self) -> np.dtype[Any]:
        return NUMPY_TYPES[self.type]

    @property
    def nbytes(self) -> int:
        known = self.shape and self.layout != ANY
        storage = parse_layout(self.layout, len(self.shape)).storage_shape(self.shape) if known else self.shape
        return math.prod(storage) * TYPE_BYTES[self.type]


Tensors = Mapping[str, TensorSpec]


@dataclass(frozen=True, kw_only=True)
class Problem(ABC):
    """One primitive descriptor: frozen, validated and canonical, so two spellings of a computation are equal.

    `op` is also its name in the `Problem` message. One whose arguments tunery does not know has no tensors.
    """

    op: ClassVar[str]
    directions: ClassVar[tuple[str, ...]] = (FORWARD,)
    has_solvers: ClassVar[bool] = True  # if not, only programs that have its code can tune it

    direction: str = FORWARD

    def __post_init__(self) -> None:
        checks.choice(f"{self.op} direction", self.direction, self.directions)
        self._canonicalize()
        for name, spec in self.tensors.items():
            if math.prod(spec.shape) > checks.MAX_ELEMENTS:
                raise Unsupported(f"{name} has {math.prod(spec.shape):,} elements; the limit is 2^40")

    @abstractmethod
    def _canonicalize(self) -> None:
        """Validates the fields and rewrites them in their one spelling."""

    @abstractmethod
    def _inputs(self) -> Tensors: ...

    @abstractmethod
    def _outputs(self) -> Tensors: ...

    @abstractmethod
    def _words(self) -> list[str]:
        """What follows `--op` in its one line. Empty words are dropped."""

    @cached_property
    def inputs(self) -> Tensors:
        return self._inputs()

    @cached_property
    def outputs(self) -> Tensors:
        return self._outputs()

    @cached_property
    def tensors(self) -> Tensors:
        return {**self.inputs, **self.outputs}

    @property
    def in_first_release(self) -> bool:
        """Whether tunery 0.1.0 can read it. A primitive that has learnt new values since then says no to those."""
        return any(self.op in solver.ops for solver in FIRST_CPU_SOLVERS)

    @property
    def offer(self) -> str:
        """The name under which a worker's packages must offer it. Empty if every worker can tune it."""
        return ""

    @property
    def as_request(self) -> Self:
        """What a job asks of a worker."""
        return self

    @property
    def main_type(self) -> str:
        """The element type that it is listed under."""
        return next((spec.type for spec in self.inputs.values()), "")

    @property
    def attributes(self) -> Attributes:
        return Attributes()

    @property
    def packed_inputs(self) -> tuple[str, ...]:
        """Those that a kernel copies into an order of its own beforehand, once the layouts of the rest are chosen."""
        return ()

    @property
    def reads_dst(self) -> bool:
        """Whether a sum post-op makes the old dst an operand."""
        return any(isinstance(post_op, Sum) for post_op in self.attributes.post_ops)

    @property
    def is_repeatable(self) -> bool:
        """Whether two runs of one kernel must give the same bits."""
        return True

    @property
    def may_narrow(self) -> bool:
        """Whether f32 operands may be rounded to a shorter type."""
        return False

    @property
    def flops(self) -> int:
        """Multiplications and additions of the textbook algorithm; 0 for an op that only streams memory."""
        return 0

    @property
    def nbytes(self) -> int:
        return sum(spec.nbytes for spec in self.tensors.values())

    @property
    def likeness(self) -> Likeness:
        """Where it lies among its neighbours. By default its type is its family, and its tensors make the variant."""
        specs = self.tensors.values()
        return Likeness(self._sizes(), (self.main_type,), tuple((spec.type, spec.layout) for spec in specs))

    def _sizes(self) -> tuple[int, int, int, int]:
        """The four that its speed depends on most."""
        shape = next((spec.shape for spec in self.inputs.values()), ())
        return math.prod(shape), math.prod(shape[1:2]), math.prod(shape[-1:]), 1

    def may_overwrite(self, name: str) -> bool:
        """Whether an output may be the very memory of this input, given one shape, type and layout."""
        return False

    def check_values(self, arrays: Mapping[str, Any]) -> None:  # noqa: B027
        """Raises InvalidTensor for values in these NumPy arrays that no kernel takes."""

    def gradients(self, *, data: bool, weights: bool) -> tuple["Problem", ...]:
        """What a training step runs for the wanted gradients of this forward problem, or raises Unsupported."""
        raise Unsupported(f"tunery has no kernel for the gradient of this {self.op}")

    def without_values(self) -> Self:
        """The problem less the values that cannot affect speed."""
        changes: dict[str, Any] = {
            kind: tuple(replace(entry, value=None) for entry in entries)
            for kind, entries in self.attributes.quantization.items()
            if entries
        }
        return replace(self, **changes) if changes else self

    @cached_property
    def key(self) -> str:
        """What results are stored under."""
        text = f"{self.op}{_fields(self.without_values())}"
        return f"{KEY_VERSION}-{hashlib.sha256(text.encode()).hexdigest()[:32]}"

    def __str__(self) -> str:
        return " ".join(filter(None, [f"--{self.op}", *self._words()]))


def _fields(value: Any) -> str:
    """Fields at their default are left out, so that adding a field keeps every stored key."""
    if isinstance(value, tuple):
        return f"({','.join(map(_fields, value))})"
    if not dataclasses.is_dataclass(value):
        return str(value)
    changed = (field.name for field in dataclasses.fields(value) if getattr(value, field.name) != field.default)
    return "{" + ",".join(f"{name}={_fields(getattr(value, name))}" for name in sorted(changed)) + "}"


def post_op_tensors(post_ops: Iterable[PostOp], dst_shape: tuple[int, ...], dst_layout: str) -> Tensors:
    """`post_0`, `post_1`, ...: one per binary post-op, in order."""
    tensors = {}
    for index, binary in enumerate(post_op for post_op in post_ops if isinstance(post_op, Binary)):
        shape = broadcast_shape(binary.mask, dst_shape)
        follows_dst = dst_layout if shape == dst_shape else PLAIN
        layout = follows_dst if binary.layout == ANY else binary.layout
        tensors[f"post_{index}"] = TensorSpec(shape, binary.dtype, layout)
    return tensors


def quantization_tensors(kind: str, entries: Iterable[Quantization], shapes: Mapping[str, tuple[int, ...]]) -> Tensors:
    return {
        f"{entry.tensor}_{kind}": TensorSpec(entry.shape(shapes[entry.tensor]), str(entry.dtype), default=entry.value)
        for entry in entries
    }
