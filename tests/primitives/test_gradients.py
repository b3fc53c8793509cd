"""The problems that a training step adds to a forward one."""

from dataclasses import replace

import pytest

from tests.primitives.samples import BNORM, CONV, FUSED, RELU, SOFTMAX
from tunery.primitives.errors import Unsupported
from tunery.primitives.matmul import Matmul
from tunery.primitives.movement import Reorder


@pytest.mark.parametrize(
    ("problem", "data", "weights", "directions"),
    [
        (CONV, True, True, ["bwd_data", "bwd_weights"]),
        (CONV, False, True, ["bwd_weights"]),
        (replace(BNORM, scale=True), True, True, ["bwd_weights"]),
        (BNORM, True, False, ["bwd_data"]),
        (RELU, True, False, ["bwd_data"]),
        (Reorder(shape=(2, 3), dst_layout="ba"), True, False, []),
    ],
)
def test_a_gradient_is_the_problem_in_another_direction(problem, data, weights, directions):
    assert problem.gradients(data=data, weights=weights) == tuple(replace(problem, direction=d) for d in directions)


def test_a_matmul_reads_its_operands_transposed_where_they_lie():
    def matmul(src, weights, *layouts):
        tags = dict(zip(("src_layout", "weights_layout", "dst_layout"), layouts, strict=True))
        return Matmul(src_shape=src, weights_shape=weights, **tags)

    assert matmul((2, 3, 4), (2, 4, 5), "bac", "abc", "abc").gradients(data=True, weights=True) == (
        matmul((2, 3, 5), (2, 5, 4), "abc", "acb", "bac"),
        matmul((2, 4, 3), (2, 3, 5), "cab", "abc", "abc"),
    )


@pytest.mark.parametrize("problem", [SOFTMAX, FUSED])
def test_a_gradient_with_no_kernel_is_refused(problem):
    with pytest.raises(Unsupported, match="gradient"):
        problem.gradients(data=True, weights=False)
