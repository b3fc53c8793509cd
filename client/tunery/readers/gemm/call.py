"""One description of a BLAS GEMM, C = activation(alpha A B + beta C + bias), and the matmul that it is."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tunery.primitives.attributes import Activation, Quantization, Sum
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.layouts import ANY, Layout
from tunery.primitives.matmul import Matmul
from tunery.readers import values
from tunery.readers.decodings import Decoded

UNSHOWN_FACTORS = "alpha 1 and beta 0, which the line does not show"


class Matrix(NamedTuple):
    """An operand. Distances are in elements, and None stands for that of a dense array."""

    type: str
    transposed: bool = False
    leading: int | None = None  # between its rows as stored
    stride: int | None = None  # between the matrices of a batch; with 0 they share one
    packed: bool = False  # in a layout of the library's own


def is_transposed(name: str, letter: str) -> bool:
    """Conjugation leaves real numbers as they are."""
    return values.named(name, letter, {"N": False, "T": True, "C": True})


@dataclass(frozen=True, kw_only=True)
class Gemm:
    """Row-major: A is m by k and B is k by n, once transposed, and the bias has n values."""

    m: int
    n: int
    k: int
    a: Matrix
    b: Matrix
    c: Matrix
    batch: int = 1
    alpha: float = 1.0
    beta: float = 0.0
    bias_type: str | None = None
    activation: Activation | None = None
    accumulation: str = "strict"
    fpmath: str = "strict"

    @classmethod
    def column_major(cls, m: int, n: int, k: int, a: Matrix, b: Matrix, c: Matrix, **others: Any) -> "Gemm":
        """A program with row-major arrays gets X W from BLAS by asking for its transpose, so A is W and B is X."""
        return cls(m=n, n=m, k=k, a=b, b=a, c=c, **others)

    @classmethod
    def gemv(cls, m: int, n: int, a: Matrix, x: Matrix, y: Matrix, **others: Any) -> "Gemm":
        """BLAS's y = A x, as the product whose matrix is row-major. A vector's `leading` is its increment."""
        x, y = (vector._replace(leading=abs(vector.leading or 1)) for vector in (x, y))
        if a.transposed:
            return cls(m=n, n=1, k=m, a=a._replace(transposed=False), b=x, c=y, **others)
        return cls(m=1, n=m, k=n, a=x._replace(transposed=True), b=a, c=y._replace(transposed=True), **others)

    def decoded(self, *assumed: str) -> Decoded:
        if min(self.m, self.n, self.k, self.batch) < 1:
            failure = InvalidProblem if min(self.m, self.n, self.k, self.batch) < 0 else Unsupported
            raise failure(f"a batch of {self.batch} products {self.m}x{self.k}:{self.k}x{self.n} has no elements")
        notes = list(assumed)
        # Were both operands shared, nothing would give the result its batch axis.
        src_batch = 1 if self.a.stride == 0 and self.b.stride != 0 else self.batch
        weights_batch = 1 if self.b.stride == 0 and self.a.stride != 0 else self.batch
        rank = 3 if self.batch > 1 else 2
        src, weights = (src_batch, self.m, self.k)[-rank:], (weights_batch, self.k, self.n)[-rank:]
        matmul = Matmul(
            src_shape=src,
            weights_shape=weights,
            src_type=self.a.type,
            weights_type=self.b.type,
            dst_type=self.c.type,
            bias_type=self.bias_type,
            src_layout=_layout("src", self.a, src, notes),
            weights_layout=_layout("weights", self.b, weights, notes),
            dst_layout=_layout("dst", self.c, (self.batch, self.m, self.n)[-rank:], notes),
            scales=(Quantization("src", 0, self.alpha),) if self.alpha != 1 else (),
            post_ops=(*([Sum(self.beta)] if self.beta else []), *([self.activation] if self.activation else [])),
            accumulation=self.accumulation,
            fpmath=self.fpmath,
        )
        return Decoded(matmul, tuple(notes))

    def widened(self, strides: bool = False) -> "Gemm":
        """With leading dimensions, and batch strides if asked, raised to the least that fit, as benchmarks do."""

        def widen(matrix: Matrix, rows: int, columns: int) -> Matrix:
            rows, columns = (columns, rows) if matrix.transposed else (rows, columns)
            leading = max(matrix.leading or 0, columns)
            stride = max(matrix.stride or 0, leading * rows) if strides else matrix.stride
            return matrix._replace(leading=leading, stride=stride)

        m, n, k = self.m, self.n, self.k
        return replace(self, a=widen(self.a, m, k), b=widen(self.b, k, n), c=widen(self.c, m, n))


def _layout(name: str, matrix: Matrix, shape: tuple[int, ...], notes: list[str]) -> str:
    """The order of the axes in memory. tunery's tensors have no gaps, so a slice of a larger array is noted."""
    if matrix.packed:
        return ANY
    last = len(shape) - 1
    outer, inner = (last, last - 1) if matrix.transposed else (last - 1, last)
    leading = shape[inner] if matrix.leading is None else matrix.leading
    if leading < shape[inner] and shape[outer] > 1:
        raise InvalidProblem(f"the leading dimension of {name} is {leading}, less than its rows of {shape[inner]}")
    strides = {outer: leading, inner: 1}
    if len(shape) == 3:
        strides = {0: leading * shape[outer] if matrix.stride is None else matrix.stride} | strides
    # The heads of attention often lie side by side within each row.
    order = sorted(strides, key=lambda axis: -strides[axis])
    if not _is_dense(order, strides, shape):
        order = list(strides)
        notes.append(f"dense {name}, where the call has the strides {'x'.join(str(strides[a]) for a in sorted(order))}")
    return Layout(tuple(order)).tag


def _is_dense(order: list[int], strides: dict[int, int], shape: tuple[int, ...]) -> bool:
    elements = 1
    for axis in reversed(order):
        if shape[axis] > 1 and strides[axis] != elements:
            return False
        elements *= shape[axis]
    return True
