"""What a graph is lowered to: layers, and the memory and constants that they read and write."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any, Self

import torch
from torch.fx import Node

from tunery.primitives.layouts import canonical_layout, parse_layout
from tunery.primitives.problem import Problem, TensorSpec

TYPES = {torch.float32: "f32", torch.bfloat16: "bf16"}
DTYPES = {name: dtype for dtype, name in TYPES.items()}

Sizes = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Buffer:
    """Dense memory. A layer writes it, or else PyTorch computes it as `node`."""

    spec: TensorSpec
    node: Node | None = None

    @property
    def strides(self) -> Sizes:
        return strides_of(self.spec.layout, self.spec.shape)


@dataclass(frozen=True)
class Value:
    """All of a buffer, with its axes permuted, merged or split."""

    buffer: Buffer
    shape: Sizes
    strides: Sizes

    @classmethod
    def of(cls, buffer: Buffer) -> Self:
        return cls(buffer, buffer.spec.shape, buffer.strides)

    @property
    def layout(self) -> str:
        return layout_of(self.shape, self.strides)


@dataclass(frozen=True, eq=False)
class Constant:
    """A tensor that depends on weights alone. `compute` gets the values of the sources."""

    compute: Callable[..., Any]
    sources: tuple["Node | Constant | None", ...] = ()

    def nodes(self) -> Iterator[Node]:
        for source in filter(None, self.sources):
            yield from source.nodes() if isinstance(source, Constant) else (source,)


@dataclass(eq=False)
class Layer:
    """One kernel's work. `node` is the operator that it began as, before others were fused into it."""

    node: Node
    problem: Problem
    buffers: dict[str, Buffer]
    constants: dict[str, Constant]

    @property
    def name(self) -> str:
        return name_of(self.node)


def strides_of(layout: str, shape: Sizes) -> Sizes:
    return parse_layout(layout, len(shape)).strides(shape)


def layout_of(shape: Sizes, strides: Sequence[int]) -> str:
    """The dense layout with the axes in the order of these strides."""
    order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    return canonical_layout("".join(ascii_lowercase[axis] for axis in order), shape)


def transposed(sizes: Sizes) -> Sizes:
    return (*sizes[:-2], sizes[-1], sizes[-2])


def shape_of(node: Node) -> Sizes:
    return tuple(node.meta["val"].shape)


def name_of(node: Node) -> str:
    """The path of the module that ran the operator, or else the operator's name."""
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    path = paths[-1].replace("._modules['", ".").replace("']", "") if paths else ""
    return path.partition(".")[2] or str(node.name)


def as_array(tensor: Any) -> Any:
    """The same memory as a NumPy array."""
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(TensorSpec((), "bf16").dtype)
    return tensor.detach().numpy()


def restrided(tensor: Any, strides: Sizes) -> Any:
    """The tensor with these dense strides. It is copied only if its elements lie elsewhere."""
    own = tensor.stride()
    if own == strides:
        return tensor
    if all(size == 1 or a == b for size, a, b in zip(tensor.shape, own, strides, strict=True)):
        return tensor.as_strided(tensor.shape, strides)
    return copied(tensor, strides)


def copied(tensor: Any, strides: Sizes) -> Any:
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)
