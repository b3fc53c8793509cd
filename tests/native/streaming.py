"""What the tests of memory-bound kernels share."""

from hypothesis import strategies as st

from tests.native.harness import SUPPORTED_TARGETS, assert_right, sample_choices
from tunery.native.kernel import build_kernel
from tunery.native.registry import default_choice
from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.primitives.layouts import CHANNEL_LAYOUTS

# One target for each build of the kernels. The AVX-512 levels share theirs, so the newest stands for all.
BUILDS = list({target.hardware.isa.split("_")[0]: target for target in SUPPORTED_TARGETS}.values())

float_types = st.sampled_from(FLOAT_TYPES)
channel_layouts = st.sampled_from(CHANNEL_LAYOUTS)
# Under, on and over each vector and block.
edges = st.sampled_from((1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 80))


@st.composite
def activation_shapes(draw):
    spatial = draw(st.one_of(st.tuples(edges), st.lists(st.integers(1, 6), max_size=3)))
    return (draw(st.integers(1, 3)), draw(edges), *spatial)


def assert_right_everywhere(problem):
    """On every build, with each solver's default and two other configs."""
    for target in BUILDS:
        for choice in sample_choices(problem, target, count=2, seed=problem.key):
            assert_right(problem, target, choice)


def default_kernel(problem, target):
    return build_kernel(problem, target, default_choice(problem, target))


def isa_name(target):
    return target.hardware.isa
