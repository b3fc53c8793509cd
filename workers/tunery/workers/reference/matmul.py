"""Matmul and the inner product."""

from collections.abc import Iterable

from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.problem import BACKWARD_DATA, FORWARD
from tunery.workers.reference.arithmetic import Operand, Reals
from tunery.workers.reference.axes import Axis, field_axis, shape_axis
from tunery.workers.reference.contraction import ContractionReference, unsummed_fields


class MatmulReference(ContractionReference[Matmul]):
    def product(self, first: Reals, second: Reals) -> Reals:
        return first @ second

    def per_output_channel(self, values: Operand) -> Operand:
        return values  # the bias and the weights have dst's axes already

    def independent_axes(self) -> Iterable[Axis]:
        *batch, rows, columns = self.problem.dst_shape
        yield from (shape_axis(size, axis, ["src_shape", "weights_shape"]) for axis, size in enumerate(batch))
        yield shape_axis(rows, len(batch), ["src_shape"])
        if not any(entry.groups[1:] > (1,) for entry in self.problem.scales + self.problem.zero_points):
            yield shape_axis(columns, len(batch) + 1, ["weights_shape"])


class InnerProductReference(ContractionReference[InnerProduct]):
    def product(self, first: Reals, second: Reals) -> Reals:
        direction, shape = self.problem.direction, next(iter(self.problem.outputs.values())).shape
        first, second = first.reshape(len(first), -1), second.reshape(len(second), -1)
        if direction == FORWARD:
            return first @ second.T
        return (first @ second if direction == BACKWARD_DATA else second.T @ first).reshape(shape)

    def independent_axes(self) -> Iterable[Axis]:
        shared = any(entry.groups[:1] > (1,) for entry in self.problem.scales + self.problem.zero_points)
        names = ["batch"] if shared else unsummed_fields(self.problem.direction)
        return (field_axis(self.problem, name) for name in names)
