import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.native.streaming import (
    BUILDS,
    activation_shapes,
    assert_right_everywhere,
    channel_layouts,
    default_kernel,
    edges,
    isa_name,
)
from tunery.native import tensors
from tunery.primitives.attributes import Quantization, Sum
from tunery.primitives.dtypes import ALL_TYPES, NUMPY_TYPES
from tunery.primitives.errors import Unsupported
from tunery.primitives.layouts import CHANNEL_LAYOUTS, Layout
from tunery.primitives.movement import MAX_PARTS, Concat, Reorder, Split

types = st.sampled_from(ALL_TYPES)


@st.composite
def layouts(draw, rank):
    block = st.tuples(st.integers(0, rank - 1), st.sampled_from((2, 3, 4, 8, 16)))
    return Layout(tuple(draw(st.permutations(range(rank)))), tuple(draw(st.lists(block, max_size=3)))).tag


def random_bits(shape, type_name):
    dtype = NUMPY_TYPES[type_name]
    return (
        np.random.default_rng(0)
        .integers(256, size=(*shape[:-1], shape[-1] * dtype.itemsize), dtype=np.uint8)
        .view(dtype)
    )


@pytest.mark.parametrize("type_name", ALL_TYPES)
@pytest.mark.parametrize("target", BUILDS, ids=isa_name)
def test_a_copy_keeps_every_bit(target, type_name):
    src = random_bits((18, 35, 5, 7), type_name)
    for ends in itertools.product((*CHANNEL_LAYOUTS, "ABcd4b16a4b", "cdba"), repeat=2):
        problem = Reorder(shape=src.shape, src_type=type_name, src_layout=ends[0], dst_layout=ends[1])
        result = default_kernel(problem, target)(src=src)
        wanted = tensors.converted(src, problem.outputs["dst"])
        assert tensors.storage(result).tobytes() == tensors.storage(wanted).tobytes(), ends


@pytest.mark.parametrize(("src_type", "dst_type"), list(itertools.product(ALL_TYPES, repeat=2)))
def test_reorder_between_types(src_type, dst_type):
    assert_right_everywhere(Reorder(shape=(2, 19, 37), src_type=src_type, dst_type=dst_type, dst_layout="aBc16b"))


@settings(max_examples=100)
@given(st.data(), activation_shapes(), types, types)
def test_reorder_between_any_layouts(data, shape, src_type, dst_type):
    def quantization():
        sides = data.draw(st.sets(st.sampled_from(("src", "dst"))))
        return tuple(Quantization(side, data.draw(st.integers(0, 2 ** len(shape) - 1))) for side in sorted(sides))

    attributes = {}
    if data.draw(st.booleans()):
        post_ops = data.draw(st.sampled_from([(), (Sum(),), (Sum(0.5, 3),)]))
        attributes = {"scales": quantization(), "zero_points": quantization(), "post_ops": post_ops}
    ends = {name: data.draw(layouts(len(shape))) for name in ("src_layout", "dst_layout")}
    assert_right_everywhere(Reorder(shape=shape, src_type=src_type, dst_type=dst_type, **ends, **attributes))


@pytest.mark.parametrize("dst_layout", ["acb", "aBc8b", "abc"])
@pytest.mark.parametrize("dst_type", ["f32", "s8"])
def test_reorder_of_many_tiles(dst_layout, dst_type):
    assert_right_everywhere(Reorder(shape=(2, 77, 301), dst_type=dst_type, dst_layout=dst_layout))


def test_blocks_with_no_common_period_on_many_axes_are_refused():
    problem = Reorder(shape=(100,) * 4, src_layout="ABCD7a7b7c7d", dst_layout="ABCD11a11b11c11d")
    with pytest.raises(Unsupported, match="no solver"):
        default_kernel(problem, BUILDS[0])


@settings(max_examples=60)
@given(st.data(), activation_shapes(), st.lists(edges, min_size=1, max_size=4), types)
def test_concat(data, shape, sizes, src_type):
    axis = data.draw(st.one_of(st.just(1), st.integers(0, len(shape) - 1)))
    scaled = data.draw(st.sets(st.integers(0, len(sizes) - 1), max_size=2))
    problem = Concat(
        shapes=tuple((*shape[:axis], size, *shape[axis + 1 :]) for size in sizes),
        axis=axis,
        src_type=src_type,
        dst_type=data.draw(st.one_of(st.just(src_type), types)),
        src_layouts=tuple(data.draw(channel_layouts) for _ in sizes),
        dst_layout=data.draw(st.one_of(st.just("any"), channel_layouts)),
        scales=tuple(Quantization(f"src_{index}") for index in sorted(scaled)),
    )
    assert_right_everywhere(problem)


@settings(max_examples=40)
@given(st.data(), activation_shapes(), st.lists(edges, min_size=1, max_size=4), types, channel_layouts)
def test_split(data, shape, sizes, type_name, layout):
    axis = data.draw(st.one_of(st.just(1), st.integers(0, len(shape) - 1)))
    whole = (*shape[:axis], sum(sizes), *shape[axis + 1 :])
    assert_right_everywhere(Split(shape=whole, sizes=tuple(sizes), axis=axis, type=type_name, layout=layout))


def test_concat_of_the_most_parts():
    parts = random_bits((MAX_PARTS, 2, 3, 5), "s32")
    problem = Concat(shapes=(parts.shape[1:],) * MAX_PARTS, src_type="s32", dst_layout="aBc8b")
    result = default_kernel(problem, BUILDS[-1])(**{f"src_{index}": part for index, part in enumerate(parts)})
    assert np.array_equal(result, np.concatenate(parts, axis=1))
