import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.native.harness import sample_choices
from tests.native.streaming import (
    BUILDS,
    activation_shapes,
    assert_right_everywhere,
    channel_layouts,
    float_types,
    isa_name,
)
from tunery.native.kernel import build_kernel
from tunery.primitives.eltwise import Softmax
from tunery.primitives.layouts import CHANNEL_LAYOUTS

logarithms = pytest.mark.parametrize("log", [False, True])


@settings(max_examples=80)
@given(st.data(), activation_shapes(), channel_layouts, st.booleans(), float_types, float_types)
def test_any_axis_and_layout(data, shape, layout, log, src_type, dst_type):
    axis = data.draw(st.integers(0, len(shape) - 1))
    assert_right_everywhere(
        Softmax(shape=shape, axis=axis, layout=layout, log=log, src_type=src_type, dst_type=dst_type)
    )


@logarithms
@pytest.mark.parametrize("layout", CHANNEL_LAYOUTS)
def test_an_axis_longer_than_a_tile(layout, log):
    assert_right_everywhere(Softmax(shape=(1, 4133, 3), axis=1, layout=layout, log=log))


@pytest.mark.parametrize("shape", [(1,), (37,), (67, 1), (67, 3), (67, 129)])
def test_rows(shape):
    assert_right_everywhere(Softmax(shape=shape))


@logarithms
@pytest.mark.parametrize("target", BUILDS, ids=isa_name)
def test_masked_entries_vanish_and_nan_stays_in_its_row(target, log):
    src = np.full((3, 21), -np.inf, np.float32)
    src[:, 19:] = -1e30
    src[1, 3] = np.nan
    wanted = np.full((3, 21), -np.inf if log else 0.0)
    wanted[:, 19:] = np.log(0.5) if log else 0.5
    wanted[1] = np.nan
    problem = Softmax(shape=src.shape, log=log)
    for choice in sample_choices(problem, target):
        np.testing.assert_allclose(build_kernel(problem, target, choice)(src=src), wanted, rtol=1e-6)
