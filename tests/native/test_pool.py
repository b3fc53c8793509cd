import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.native.streaming import (
    BUILDS,
    assert_right_everywhere,
    channel_layouts,
    default_kernel,
    edges,
    isa_name,
)
from tunery.primitives.dtypes import FLOAT_TYPES, INT8_TYPES
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.layouts import CHANNEL_LAYOUTS
from tunery.primitives.pool import POOL_ALGORITHMS, Pool

TYPES = FLOAT_TYPES + INT8_TYPES
layouts = pytest.mark.parametrize("layout", CHANNEL_LAYOUTS)


@pytest.mark.parametrize("type_name", TYPES)
@pytest.mark.parametrize("algorithm", POOL_ALGORITHMS)
@layouts
def test_a_strided_padded_window(layout, algorithm, type_name):
    window = {"input": (9, 8), "kernel": 3, "stride": 2, "padding": 1}
    assert_right_everywhere(
        Pool(batch=1, channels=83, algorithm=algorithm, src_type=type_name, layout=layout, **window)
    )


@pytest.mark.parametrize(
    "window",
    [
        {"input": (7, 7), "kernel": 7},
        {"input": (3, 611), "kernel": (2, 3), "stride": (1, 2), "padding": (0, 1)},
        {"input": (1, 1), "kernel": 2, "padding": 1},
    ],
    ids=["global", "rows of several tiles", "more outputs than inputs"],
)
@layouts
def test_unusual_extents(layout, window):
    assert_right_everywhere(Pool(batch=2, channels=19, algorithm="avg_exclude_padding", layout=layout, **window))


@settings(max_examples=80)
@given(st.data(), st.integers(1, 3), st.integers(1, 3), edges, st.sampled_from(POOL_ALGORITHMS), channel_layouts)
def test_any_window(data, rank, batch, channels, algorithm, layout):
    axes = []
    for _ in range(rank):
        kernel, dilation = data.draw(st.integers(1, 4)), data.draw(st.integers(1, 3))
        span = (kernel - 1) * dilation + 1
        padding = st.integers(-1, span - 1)
        size = data.draw(st.integers(dilation + 1, 40 // rank))
        axes.append((size, kernel, data.draw(st.integers(1, 3)), dilation, data.draw(padding), data.draw(padding)))
    names = ("input", "kernel", "stride", "dilation", "padding", "padding_end")
    fields = dict(zip(names, zip(*axes, strict=True), strict=True))
    fields |= {name: data.draw(st.sampled_from(TYPES)) for name in ("src_type", "dst_type")}
    try:
        problem = Pool(batch=batch, channels=channels, algorithm=algorithm, layout=layout, **fields)
    except InvalidProblem:
        assume(False)
    assert_right_everywhere(problem)


@pytest.mark.parametrize("target", BUILDS, ids=isa_name)
@layouts
def test_a_maximum_keeps_nan_wherever_it_lies_and_minus_infinity(target, layout):
    src = np.full((1, 4, 3), -np.inf, np.float32)
    src[0, range(3), range(3)] = np.nan
    result = default_kernel(Pool(batch=1, channels=4, input=(3,), kernel=3, layout=layout), target)(src=src)
    np.testing.assert_array_equal(np.asarray(result).ravel(), [np.nan, np.nan, np.nan, -np.inf])
