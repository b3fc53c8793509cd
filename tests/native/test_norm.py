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
    edges,
    float_types,
    isa_name,
)
from tunery.native.kernel import build_kernel
from tunery.primitives.layouts import CHANNEL_LAYOUTS
from tunery.primitives.norm import LRN, BatchNorm, LayerNorm

layouts = pytest.mark.parametrize("layout", CHANNEL_LAYOUTS)


def flags(*names):
    return st.fixed_dictionaries(dict.fromkeys(("training", "global_stats", "scale", "shift", *names), st.booleans()))


@settings(max_examples=100)
@given(activation_shapes(), channel_layouts, float_types, st.sampled_from(BatchNorm.directions), flags("relu"))
def test_batch_norm(shape, layout, type_name, direction, fields):
    assert_right_everywhere(BatchNorm(shape=shape, layout=layout, type=type_name, direction=direction, **fields))


@layouts
@pytest.mark.parametrize("direction", ["fwd", "bwd_weights"])
@pytest.mark.parametrize("shape", [(2, 3, 9001), (3, 67, 101)])
def test_batch_norm_over_many_positions(shape, direction, layout):
    fields = dict.fromkeys(("training", "scale", "shift", "relu"), True)
    assert_right_everywhere(BatchNorm(shape=shape, layout=layout, direction=direction, **fields))


@settings(max_examples=60)
@given(st.integers(1, 35), st.one_of(edges, st.just(771)), float_types, float_types, flags("rms"))
def test_layer_norm(rows, length, src_type, dst_type, fields):
    assert_right_everywhere(LayerNorm(shape=(rows, length), src_type=src_type, dst_type=dst_type, **fields))


def test_layer_norm_of_long_rows():
    assert_right_everywhere(LayerNorm(shape=(1, 2, 20011), training=True, scale=True, shift=True))


@pytest.mark.parametrize("target", BUILDS, ids=isa_name)
@pytest.mark.parametrize("mean", [0, 2.5, 1e3, -1e6])
@pytest.mark.parametrize("layout", [*CHANNEL_LAYOUTS, None])
def test_a_large_mean_costs_no_accuracy(target, mean, layout):
    src = (np.random.default_rng(0).normal(size=(2, 5, 3001)) + mean).astype(np.float32)
    fields = {"shape": src.shape, "training": True, "epsilon": 0.0}
    problem, axes = (BatchNorm(layout=layout, **fields), (0, 2)) if layout else (LayerNorm(**fields), 2)
    exact = src.astype(np.float64)
    normalized = (exact - exact.mean(axes, keepdims=True)) / exact.std(axes, keepdims=True)
    for choice in sample_choices(problem, target):
        result = build_kernel(problem, target, choice)(src=src)
        np.testing.assert_allclose(result.mean, exact.mean(axes), rtol=3e-7, atol=1e-7)
        np.testing.assert_allclose(result.variance, exact.var(axes), rtol=5e-6)
        np.testing.assert_allclose(result.dst, normalized, rtol=3e-6, atol=1e-6)


@settings(max_examples=80)
@given(
    activation_shapes(),
    channel_layouts,
    float_types,
    st.sampled_from(LRN.directions),
    st.fixed_dictionaries(
        {
            "size": st.sampled_from((5, 1, 2, 3, 4, 7, 101)),
            "alpha": st.sampled_from((1e-4, 0.5)),
            "beta": st.sampled_from((0.75, 0.5, 1.3)),
            "k": st.sampled_from((1.0, 0.01)),
            "within": st.booleans(),
        }
    ),
)
def test_lrn(shape, layout, type_name, direction, fields):
    assert_right_everywhere(LRN(shape=shape, layout=layout, type=type_name, direction=direction, **fields))


@layouts
@pytest.mark.parametrize("within", [False, True])
@pytest.mark.parametrize("direction", LRN.directions)
def test_lrn_over_several_tiles(direction, within, layout):
    assert_right_everywhere(LRN(shape=(2, 35, 9, 11), layout=layout, within=within, direction=direction))
