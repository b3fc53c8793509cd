"""Host tensors: allocating, recognizing and converting layouts."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.strategies import layouts
from tunery.native import tensors
from tunery.native.tensors import Blocked
from tunery.primitives.errors import Error, InvalidTensor
from tunery.primitives.layouts import parse_layout
from tunery.primitives.problem import TensorSpec

SHAPES = st.lists(st.integers(1, 6), min_size=1, max_size=4).map(tuple)


def numbered(shape):
    return np.arange(1, math.prod(shape) + 1, dtype=np.float32).reshape(shape)


def offset(tag, shape, index):
    """Where oneDNN's definition of a tag puts an element."""
    layout, index, inner = parse_layout(tag, len(shape)), list(index), []
    for axis, size in reversed(layout.blocks):
        index[axis], within = divmod(index[axis], size)
        inner.insert(0, within)
    return np.ravel_multi_index([*(index[axis] for axis in layout.order), *inner], layout.storage_shape(shape))


def memory(tensor):
    return tensors.storage(tensor).ravel("K")


@given(st.data(), SHAPES)
def test_conversion_puts_each_element_at_its_address_and_zeros_elsewhere(data, shape):
    first, second = (TensorSpec(shape, "f32", data.draw(layouts(len(shape)))) for _ in range(2))
    values = numbered(shape)
    tensor = tensors.converted(tensors.converted(values, first), second)
    wanted = np.zeros(second.nbytes // 4)
    for index in np.ndindex(shape):
        wanted[offset(second.layout, shape, index)] = values[index]
    assert np.array_equal(memory(tensor), wanted)
    assert np.array_equal(np.asarray(tensor), values)
    assert tensors.converted(tensor, second) is tensor


@given(st.data(), SHAPES, st.sampled_from(["f32", "bf16", "u8"]))
def test_an_allocated_tensor_fits_its_spec_and_starts_a_cache_line(data, shape, type_name):
    spec = TensorSpec(shape, type_name, data.draw(layouts(len(shape))))
    tensor = tensors.allocate(spec)
    assert tensors.checked("x", tensor, spec) is tensor
    assert tensors.has_layout(tensor, spec)
    assert (tensors.storage(tensor).nbytes, tensors.storage(tensor).ctypes.data % 64) == (spec.nbytes, 0)


def test_an_array_has_exactly_the_layouts_that_match_its_addresses():
    shape = (2, 1, 3, 4)
    orders = list(itertools.permutations(range(4)))
    for stored, asked in itertools.product(orders, orders):
        array = np.empty([shape[axis] for axis in stored], np.float32).transpose(np.argsort(stored))
        spec = TensorSpec(shape, "f32", "".join("abcd"[axis] for axis in asked))
        assert tensors.has_layout(array, spec) == ([a for a in stored if a != 1] == [a for a in asked if a != 1])


def test_assigning_to_part_of_a_blocked_tensor_keeps_the_rest():
    values = numbered((2, 5, 3))
    tensor = Blocked.from_array(values, "nCw4c")
    tensor[1, 3:] = values[1, 3:] = -1
    assert tensor.layout == "aBc4b"
    assert np.array_equal(np.asarray(tensor), values)
    assert np.count_nonzero(tensor.data) == values.size


def test_a_blocked_tensor_is_read_by_copy():
    tensor = Blocked.from_array(numbered((1, 8)), "aB8b")
    np.asarray(tensor)[...] = 0
    assert np.asarray(tensor, np.float64).tolist() == [list(range(1, 9))]
    with pytest.raises(ValueError, match="without a copy"):
        tensor.__array__(copy=False)  # how NumPy 2 asks


@pytest.mark.parametrize("layout", ["aBcd8b", "any", "aBc8c"])
def test_a_tag_that_does_not_fit_the_array_is_refused(layout):
    with pytest.raises(Error, match="layout"):
        Blocked.from_array(numbered((2, 5, 3)), layout)


@pytest.mark.parametrize(
    "data",
    [np.zeros((2, 1, 3, 4), np.float32), np.zeros((2, 2, 3, 8), np.float32)[..., ::2], np.zeros((2, 2, 3, 4)).tolist()],
)
def test_blocked_storage_that_a_kernel_would_overrun_is_refused(data):
    with pytest.raises(InvalidTensor, match="the data of x"):
        tensors.checked("x", Blocked(data, (2, 5, 3), "aBc4b"), TensorSpec((2, 5, 3), "f32", "aBc4b"))


@pytest.mark.parametrize(
    ("value", "type_name"),
    [
        (1.5, "s32"),
        (256, "u8"),
        (-1, "u8"),
        (math.nan, "s32"),
        (1e39, "f32"),
        pytest.param(10**400, "f32", id="huge"),
        (7e4, "f16"),
        (np.str_("1"), "f32"),
        (np.complex64(1), "f32"),
    ],
)
def test_a_number_that_its_type_cannot_hold_is_refused(value, type_name):
    with pytest.raises(InvalidTensor, match=r"^x must be"):
        tensors.checked("x", value, TensorSpec((), type_name))


@pytest.mark.parametrize("value", [3, 3.0, np.float64(3), np.int8(3), TensorSpec((), "bf16").dtype.type(3)])
@pytest.mark.parametrize("type_name", ["f32", "bf16", "s32", "u8"])
def test_any_number_stands_for_a_single_value(value, type_name):
    spec = TensorSpec((), type_name)
    tensor = tensors.checked("x", value, spec)
    assert (tensor.dtype, tensor.item()) == (spec.dtype, 3)
