import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.native.harness import SUPPORTED_TARGETS, assert_right, sample_choices
from tests.native.streaming import (
    BUILDS,
    activation_shapes,
    assert_right_everywhere,
    channel_layouts,
    default_kernel,
    float_types,
    isa_name,
)
from tunery.native.kernel import build_kernel
from tunery.native.registry import solvers_for
from tunery.primitives.attributes import ACTIVATIONS, BINARY_ALGORITHMS, Activation, Binary, Sum
from tunery.primitives.dtypes import ALL_TYPES, FLOAT_TYPES, NUMPY_TYPES
from tunery.primitives.eltwise import GRADIENTS_FROM_DST, Eltwise
from tunery.workers.reference.activations import activate, slope

INF = np.inf
# algorithm, alpha, beta, then the limits at -inf and +inf of the function and of its derivative
FUNCTIONS = [
    ("relu", 0, 0, (0, INF), (0, 1)),
    ("relu", 0.25, 0, (-INF, INF), (0.25, 1)),
    ("logistic", 0, 0, (0, 1), (0, 0)),
    ("gelu_erf", 0, 0, (0, INF), (0, 1)),
    ("gelu_tanh", 0, 0, (0, INF), (0, 1)),
    ("tanh", 0, 0, (-1, 1), (0, 0)),
    ("swish", 1, 0, (0, INF), (0, 1)),
    ("swish", -1.5, 0, (-INF, 0), (1, 0)),
    ("swish", 0, 0, (-INF, INF), (0.5, 0.5)),
    ("elu", 0.5, 0, (-0.5, INF), (0, 1)),
    ("hardswish", 0.125, 0.5, (0, INF), (0, 1)),
    ("clip", -1, 2, (-1, 2), (0, 0)),
    ("clip_v2", -1, 2, (-1, 2), (0, 0)),
    ("linear", -0.5, 3, (INF, -INF), (-0.5, -0.5)),
    ("linear", 0, 3, (3, 3), (0, 0)),
    ("exp", 0, 0, (0, INF), (0, INF)),
]
functions = pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: f"{function[0]}:{function[1]}")
directions = pytest.mark.parametrize("direction", Eltwise.directions)


def problem_of(function, shape, **fields):
    algorithm, alpha, beta, *_ = function
    return Eltwise(shape=shape, algorithm=algorithm, alpha=alpha, beta=beta, **fields)


def results_of_every_method(problem, src, targets):
    """With a `diff_dst` of one."""
    inputs = {"src": src} if problem.direction == "fwd" else {"src": src, "diff_dst": np.ones_like(src)}
    for target in targets:
        (solver,) = solvers_for(problem, target)
        for method in solver.space(problem, target)["method"]:
            choice = solver.choice({**solver.default(problem, target), "method": method})
            with np.errstate(invalid="ignore"):
                result = build_kernel(problem, target, choice)(**inputs).astype(np.float64)
            yield f"{isa_name(target)} {method}", result


def reference(problem, src):
    with np.errstate(all="ignore"):
        function = activate if problem.direction == "fwd" else slope
        return function(src.astype(np.float64), problem.algorithm, problem.alpha, problem.beta)


@functools.cache
def every_value(type_name):
    values = np.arange(1 << 16, dtype=np.uint16).view(NUMPY_TYPES[type_name])
    finite = np.isfinite(values.astype(np.float32))
    return values[finite], values[np.isnan(values.astype(np.float32))]


def test_the_table_of_functions_is_complete():
    assert {function[0] for function in FUNCTIONS} == set(ACTIVATIONS)


@functions
@pytest.mark.parametrize("type_name", FLOAT_TYPES)
def test_every_pass_matches_float64(function, type_name):
    passes = [{}, {"direction": "bwd_data"}]
    if function[0] in GRADIENTS_FROM_DST:
        passes.append({"direction": "bwd_data", "from_dst": True})
    for fields in passes:
        for target in BUILDS:
            assert_right(problem_of(function, (3, 67), type=type_name, **fields), target)


@functions
@directions
@pytest.mark.parametrize(("type_name", "digits"), [("bf16", 8), ("f16", 11)])
def test_every_finite_input_is_within_one_unit_in_the_last_place(function, direction, type_name, digits):
    src, _ = every_value(type_name)
    problem = problem_of(function, src.shape, type=type_name, direction=direction)
    wanted = reference(problem, src)
    with np.errstate(over="ignore"):
        rounded = wanted.astype(src.dtype).astype(np.float64)
    fits = np.isfinite(rounded)
    allowed = np.maximum(np.ldexp(1.0, np.frexp(wanted[fits])[1] - digits) * (wanted[fits] != 0), 1e-6)
    for name, result in results_of_every_method(problem, src, SUPPORTED_TARGETS):
        excess = np.abs(result[fits] - wanted[fits]) / allowed
        assert excess.max() <= 1, f"{name} at {src[fits][excess.argmax()]}"
        assert np.array_equal(result[~fits], rounded[~fits]), name


@functions
@directions
@pytest.mark.parametrize("type_name", FLOAT_TYPES)
def test_infinities_give_the_limits_and_nan_stays(function, direction, type_name):
    nans = np.array([np.nan, -np.nan], np.float32) if type_name == "f32" else every_value(type_name)[1]
    src = np.concatenate([np.array([-INF, INF], nans.dtype), nans])
    problem = problem_of(function, src.shape, type=type_name, direction=direction)
    for name, result in results_of_every_method(problem, src, SUPPORTED_TARGETS):
        assert tuple(result[:2]) == function[3 if direction == "fwd" else 4], name
        assert np.isnan(result[2:]).all(), name


@functions
@directions
@pytest.mark.parametrize("scale", [1e-20, 1e-4, 1, 20])
def test_f32_is_accurate_at_any_scale(function, direction, scale):
    src = np.random.default_rng(0).uniform(-3 * scale, 3 * scale, 4096).astype(np.float32)
    problem = problem_of(function, src.shape, direction=direction)
    wanted = reference(problem, src)
    for name, result in results_of_every_method(problem, src, BUILDS):
        assert np.linalg.norm(result - wanted) <= 1e-6 * np.linalg.norm(wanted), name


@pytest.mark.parametrize("target", BUILDS, ids=isa_name)
@directions
@pytest.mark.parametrize(("algorithm", "type_name"), [("gelu_erf", "bf16"), ("relu", "f16"), ("elu", "f32")])
def test_streaming_stores_and_prefetch_stay_inside_a_misaligned_tensor(target, direction, algorithm, type_name):
    size = target.hardware.l2_bytes // 4 + 37
    problem = Eltwise(shape=(size,), algorithm=algorithm, alpha=0.5, type=type_name, direction=direction)
    (solver,) = solvers_for(problem, target)
    last = {name: values[-1] for name, values in solver.space(problem, target).items()}
    assert last["prefetch"] > 0
    assert_right(problem, target, solver.choice({**last, "method": solver.default(problem, target)["method"]}))


@pytest.mark.parametrize("target", BUILDS, ids=isa_name)
@pytest.mark.parametrize("fields", [{}, {"direction": "bwd_data"}, {"post_ops": (Binary("mul", "bf16", 3),)}], ids=str)
def test_in_place_gives_the_same_bits(target, fields):
    problem = Eltwise(shape=(37, 259), algorithm="logistic", type="bf16", **fields)
    random = np.random.default_rng(0)
    inputs = {name: random.normal(size=spec.shape).astype(spec.dtype) for name, spec in problem.inputs.items()}
    (output,) = problem.outputs
    for choice in sample_choices(problem, target):
        kernel = build_kernel(problem, target, choice)
        for name, array in inputs.items():
            shared = array.copy()
            kernel.bind(**{**inputs, name: shared, output: shared})()
            assert shared.tobytes() == kernel(**inputs).tobytes()


@pytest.mark.parametrize("target", BUILDS, ids=isa_name)
@pytest.mark.parametrize("algorithm", ["min", "max"])
def test_a_binary_post_op_keeps_either_nan(target, algorithm):
    kernel = default_kernel(Eltwise(shape=(2,), post_ops=(Binary(algorithm, mask=1),)), target)
    assert np.isnan(kernel(src=np.float32([np.nan, 1]), post_0=np.float32([1, np.nan]))).all()


@settings(max_examples=40)
@given(
    st.sampled_from(FUNCTIONS), activation_shapes(), channel_layouts, float_types, st.sampled_from(Eltwise.directions)
)
def test_any_shape_and_layout(function, shape, layout, type_name, direction):
    assert_right_everywhere(problem_of(function, shape, layout=layout, type=type_name, direction=direction))


@settings(max_examples=60)
@given(st.data(), st.sampled_from(FUNCTIONS), activation_shapes(), channel_layouts, float_types)
def test_post_op_chains(data, function, shape, layout, type_name):
    post_op = st.one_of(
        st.builds(lambda f, scale: Activation(*f[:3], scale), st.sampled_from(FUNCTIONS), st.sampled_from((1, -0.5))),
        st.builds(Sum, st.sampled_from((1, 0.5)), st.sampled_from((0, 2))),
        st.builds(
            Binary,
            st.sampled_from(BINARY_ALGORITHMS),
            st.sampled_from(ALL_TYPES),
            st.integers(0, 2 ** len(shape) - 1),
            st.one_of(st.just("any"), channel_layouts),
        ),
    )
    post_ops = tuple(data.draw(st.lists(post_op, min_size=1, max_size=3)))
    assert_right_everywhere(problem_of(function, shape, layout=layout, type=type_name, post_ops=post_ops))
