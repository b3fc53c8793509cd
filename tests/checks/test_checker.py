"""The checker admits every honest kernel and rejects every planted fault, whether or not it folds the problem."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.checks.honest import NumpyKernel, OneByOne, RoundsBeforeSum, Winograd
from tests.checks.problems import DRAWS, random_problem
from tunery.native.tensors import storage
from tunery.primitives.attributes import Activation, Binary, Quantization, Sum
from tunery.primitives.conv import Conv
from tunery.primitives.eltwise import Eltwise, Softmax
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.movement import Reorder
from tunery.primitives.norm import LRN, BatchNorm
from tunery.primitives.pool import Pool
from tunery.workers.check import Checker, required_bytes
from tunery.workers.check.folding import WORK
from tunery.workers.reference import evaluate, stored

SEEDS = st.integers(0, 1 << 30)
FOLDS = st.sampled_from([WORK, 1])  # the latter folds as far as it can
LAYOUTS = st.sampled_from(["abx", "axb", "aBx8b"])
CONV = Conv(batch=9, in_channels=19, out_channels=21, input=(10, 11), kernel=3, padding=1, bias_type="f32")
RELU = (Activation("relu"),)


def gemm(m, n, k, **fields):
    return InnerProduct(batch=m, out_channels=n, in_channels=k, **fields)


def verdict_of(kernel, exact=True, **options):
    return Checker(kernel.problem, **options).check(kernel, exact)


def assert_admitted(kernel, exact=True, **options):
    verdict = verdict_of(kernel, exact, **options)
    assert verdict.correct, verdict.detail


def rounding_to(type_name, names=("src", "weights")):
    return lambda arrays: arrays.update({name: stored(arrays[name], type_name).astype(np.float32) for name in names})


@pytest.mark.parametrize("op", DRAWS)
@settings(max_examples=40)
@given(SEEDS, FOLDS, LAYOUTS)
def test_an_honest_kernel_is_admitted(op, seed, work, layout):
    assert_admitted(NumpyKernel(random_problem(op, seed), layout), work=work, seed=seed)


@pytest.mark.parametrize("op", ["conv", "deconv", "pool"])
@settings(max_examples=25)
@given(SEEDS, LAYOUTS)
def test_a_cropped_image_stands_for_the_whole(op, seed, layout):
    problem = random_problem(op, seed)
    sizes = list(problem.input)
    sizes[seed % len(sizes)] += 150
    assert_admitted(NumpyKernel(replace(problem, input=tuple(sizes)), layout), work=1, seed=seed)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("distance", [1, 11, 13, 16, 17, 64])
def test_rows_of_a_cropped_image_cannot_be_mistaken_for_each_other(exact, distance):
    def misplace(results):
        results["dst"][:, :, 100] = results["dst"][:, :, 100 - distance]

    assert not verdict_of(NumpyKernel(replace(CONV, input=(150, 3)), after=misplace), exact, work=1).correct


@pytest.mark.parametrize("layout", ["abcd", "acdb", "aBcd16b", "BAcd4a3b2a", "cDab8d"])
def test_tensors_that_are_unfolded_in_many_pieces(layout):
    assert_admitted(
        NumpyKernel(Reorder(shape=(3, 21, 150, 170), src_layout=layout, dst_layout=layout, dst_type="s8")), work=3000
    )


@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (1, 1, 2), (1, 1, 200_000), (3, 2, 50_000), (16, 16, 4096)])
@pytest.mark.parametrize("post_ops", [(), RELU, (Sum(),), (Activation("exp"), Activation("exp"), Binary("div"))])
def test_the_least_accurate_order_of_summation_is_admitted(m, n, k, post_ops):
    for seed in range(3):
        assert_admitted(OneByOne(gemm(m, n, k, post_ops=post_ops)), seed=seed)


@pytest.mark.parametrize(
    "problem",
    [
        gemm(4, 5, 900, src_type="u8", dst_type="f16"),  # overflows f16
        gemm(4, 5, 900, src_type="s8", dst_type="f32", post_ops=(Activation("exp"), Sum(), Binary("mul"))),  # and f32
        gemm(4, 5, 60, post_ops=(Activation("linear", 1e4), Activation("logistic"))),  # steep
        gemm(4, 5, 60, post_ops=(Activation("linear", 1e-30), Activation("linear", 1e-12))),  # subnormal
        gemm(4, 5, 60, post_ops=(Activation("linear", 1, -1e3), *RELU)),  # all zero
        gemm(4, 5, 60, post_ops=(Activation("linear", 1, 1e6), Activation("linear", 1, -1e6))),  # cancels
        replace(CONV, input=(1, 1), kernel=(1, 1), stride=(3, 3), bias_type=None),  # reads only padding
    ],
)
def test_extreme_results_are_admitted(problem):
    assert_admitted(NumpyKernel(problem))


@pytest.mark.parametrize("work", [WORK, 1])
@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_winograd_is_admitted_unless_it_claims_to_be_exact(work, dtype):
    kernel = Winograd(replace(CONV, src_type=dtype, weights_type=dtype, dst_type="f32"))
    assert_admitted(kernel, exact=False, work=work)
    assert "integer data" in verdict_of(kernel, exact=True, work=work).detail


@pytest.mark.parametrize("op", DRAWS)
@settings(max_examples=25)
@given(SEEDS, FOLDS, LAYOUTS)
def test_one_element_left_unwritten_is_rejected(op, seed, work, layout):
    problem = random_problem(op, seed)
    if op == "bnorm" and problem.epsilon == 0:
        problem = replace(problem, epsilon=1)
    if problem.attributes.post_ops:
        problem = replace(problem, post_ops=())
    kernel, random = NumpyKernel(problem, layout), np.random.default_rng(seed)
    name = str(random.choice(list(problem.outputs)))

    def bind(**arrays):
        run, memory = NumpyKernel.bind(kernel, **arrays), storage(arrays[name])
        index = tuple(random.integers(memory.shape))

        def skipping():
            before = memory[index]
            run()
            memory[index] = before

        return skipping

    kernel.bind = bind
    assert f"{name}[" in verdict_of(kernel, work=work).detail


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("direction", ["fwd", "bwd_data", "bwd_weights"])
@settings(max_examples=8)
@given(SEEDS, FOLDS, LAYOUTS)
def test_one_slightly_wrong_element_is_found(exact, direction, seed, work, layout):
    problem = replace(CONV, direction=direction, post_ops=RELU if direction == "fwd" else ())
    name, spec = next(iter(problem.outputs.items()))
    index = [int(at) for at in np.random.default_rng(seed).integers(spec.shape)]

    def nudge(results):
        results[name][*index] += 1e-3

    assert verdict_of(NumpyKernel(problem, layout, after=nudge), exact, work=work).detail.startswith(
        f"{name}{index} is"
    )


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("distance", range(1, 17))
def test_slices_cannot_be_mistaken_for_their_repeats(exact, axis, distance):
    def misplace(results):
        lines = np.moveaxis(results["dst"], axis, 0)
        lines[-4:] = lines[-4 - distance : -distance].copy()

    assert not verdict_of(NumpyKernel(gemm(50, 64, 8), after=misplace), exact, work=1).correct


@pytest.mark.parametrize("k", [1, 16, 1000, 100_000])
@pytest.mark.parametrize("dst_type", ["f32", "bf16"])
def test_narrowed_operands_need_an_fpmath_mode(k, dst_type):
    problem = gemm(8, 12, k, dst_type=dst_type)
    assert not verdict_of(NumpyKernel(problem, before=rounding_to("bf16"))).correct
    for mode in ("bf16", "any"):
        assert_admitted(NumpyKernel(replace(problem, fpmath=mode), before=rounding_to("bf16")))


def test_errors_that_are_small_but_everywhere_are_rejected():
    def inflate(results):
        results["dst"] *= 1 + 3e-5

    verdict = verdict_of(NumpyKernel(CONV, after=inflate), exact=False)
    assert "times its bound" in verdict.detail
    assert verdict.error == pytest.approx(3e-5, rel=0.05)


@pytest.mark.parametrize("k", [2, 300, 20_000])
@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"post_ops": (*RELU, Activation("tanh"))},
        {"src_type": "bf16"},
        {"src_type": "bf16", "accumulation": "relaxed"},
        {"src_type": "f16", "accumulation": "any", "post_ops": (Sum(),)},
        {"fpmath": "any"},
        {"src_type": "u8", "dst_type": "s8"},
        {"src_type": "s8", "dst_type": "u8", "scales": (Quantization("weights", 1), Quantization("dst"))},
        {"src_type": "bf16", "weights_type": "s8"},
    ],
    ids=str,
)
def test_one_dropped_term_is_rejected(k, fields):
    def drop(operands):
        operands["src"][:, -1] = 0

    if k > 1000 and "accumulation" in fields:
        k = 1000  # longer sums stay exact in a narrow accumulator only if most terms are zero
    assert not verdict_of(NumpyKernel(gemm(16, 48, k, **fields), before=drop)).correct


def test_a_saturating_int8_pair_is_rejected():
    class Saturating(NumpyKernel):
        def product(self, first, second):
            pairs = (first[:, None].astype(np.float64) * second).reshape(len(first), len(second), -1, 2)
            return pairs.sum(3).clip(-32768, 32767).sum(2)

    assert not verdict_of(Saturating(gemm(4, 8, 64, src_type="u8", dst_type="s32"))).correct


def test_large_s32_sums_must_keep_every_bit():
    problem = gemm(4, 8, 400_000, src_type="u8", dst_type="s32")
    assert_admitted(NumpyKernel(problem))
    assert not verdict_of(NumpyKernel(problem, after=rounding_to("f32", ["dst"]))).correct


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
@pytest.mark.parametrize("k", [64, 32_768])
def test_rounding_before_the_sum_needs_a_relaxed_mode(dtype, k):
    problem = gemm(8, 16, k, src_type=dtype, bias_type="f32", post_ops=(Sum(),))
    assert not verdict_of(RoundsBeforeSum(problem)).correct
    assert not verdict_of(RoundsBeforeSum(replace(problem, accumulation="f32"))).correct
    for mode in ("relaxed", "any"):
        assert_admitted(RoundsBeforeSum(replace(problem, accumulation=mode)))


@pytest.mark.parametrize("k", [8, 2000])
def test_an_f16_accumulator_needs_its_mode(k):
    problem = gemm(8, 8, k, src_type="f16")
    assert not verdict_of(OneByOne(problem, np.float16)).correct
    assert_admitted(OneByOne(replace(problem, accumulation="f16"), np.float16))


@pytest.mark.parametrize(
    "problem",
    [
        Reorder(shape=(8, 8), dst_type="s8"),
        gemm(
            8, 8, 4, src_type="u8", dst_type="s8", scales=(Quantization("src"),), bias_type="f32", post_ops=(Sum(0.5),)
        ),
    ],
)
def test_ties_must_round_to_even(problem):
    def half_up(results):
        results["dst"] = np.floor(results["dst"] + 0.5)

    assert not verdict_of(NumpyKernel(problem, after=half_up)).correct


@pytest.mark.parametrize(
    ("problem", "changes"),
    [
        (Eltwise(shape=(200,), algorithm="gelu_erf"), {"algorithm": "gelu_tanh"}),
        (Eltwise(shape=(200,), algorithm="clip", beta=6, direction="bwd_data"), {"algorithm": "clip_v2"}),
        (LRN(shape=(2, 9, 3), alpha=1e-4, type="bf16"), {"size": 3}),
        (BatchNorm(shape=(50, 3, 99), epsilon=1e-3), {"epsilon": 0}),
        (BatchNorm(shape=(50, 3, 99), direction="bwd_data"), {"global_stats": True}),
        (Softmax(shape=(9, 9)), {"axis": 0}),
        (
            Pool(batch=1, channels=2, input=(9,), kernel=3, padding=1, algorithm="avg_include_padding"),
            {"algorithm": "avg_exclude_padding"},
        ),
        (gemm(5, 6, 7, post_ops=(Sum(), *RELU)), {"post_ops": (*RELU, Sum())}),
        (gemm(5, 6, 7, src_type="u8", post_ops=(Sum(dtype="s8"),)), {"post_ops": (Sum(),)}),
        (replace(CONV, src_type="u8", weights_type="s8", zero_points=(Quantization("src"),)), {"zero_points": ()}),
    ],
)
def test_a_kernel_for_a_similar_problem_is_rejected(problem, changes):
    assert not Checker(problem).check(NumpyKernel(replace(problem, **changes))).correct


def test_softmax_must_subtract_the_largest_value():
    class Naive(NumpyKernel):
        def compute(self, operands):
            return {"dst": np.exp(operands["src"]) / np.exp(operands["src"]).sum(1, keepdims=True)}

    assert not verdict_of(Naive(Softmax(shape=(9, 9)))).correct


def misbehaving(problem, afterwards, layout="axb"):
    kernel = NumpyKernel(problem, layout)

    def bind(**arrays):
        run = NumpyKernel.bind(kernel, **arrays)
        return lambda: (run(), afterwards(arrays))

    kernel.bind = bind
    return kernel


def test_padding_must_come_out_zero():
    kernel = misbehaving(CONV, lambda arrays: arrays["dst"].data.__setitem__((8, 2, 9, 10, 7), 1), "aBx8b")
    assert verdict_of(kernel).detail == "the padding of dst[8, 23, 9, 10] is 1.0, not 0.0, on real data"


def test_a_kernel_that_writes_to_an_input_does_not_frame_the_next_one():
    checker = Checker(CONV)
    vandal = misbehaving(CONV, lambda arrays: arrays["src"].__setitem__((0, 0, 0, 0), 9))
    assert checker.check(vandal).detail == "the kernel wrote to its input src"
    assert checker.check(NumpyKernel(CONV)).correct


@pytest.mark.parametrize(("mode", "correct"), [("strict", False), ("relaxed", True)])
def test_bits_must_repeat_unless_the_mode_is_relaxed(mode, correct):
    factors = iter([1, 1 + 2**-22, 1])
    problem = replace(CONV, accumulation=mode)
    kernel = NumpyKernel(problem, after=lambda results: results.update(dst=results["dst"] * next(factors)))
    assert Checker(problem).check(kernel, exact=False, repeat=True).correct == correct


def test_the_error_is_the_distance_from_float64():
    problem = Matmul(src_shape=(30, 40), weights_shape=(40, 50), src_type="bf16")
    checker, kernel = Checker(problem), NumpyKernel(problem)
    arrays = checker.timing_arrays(kernel)
    kernel.bind(**arrays)()
    wanted = evaluate(problem, arrays)["dst"]
    distance = np.linalg.norm(arrays["dst"].astype(np.float64) - wanted) / np.linalg.norm(wanted)
    assert checker.check(kernel).error == pytest.approx(distance)


def test_int8_weights_are_timed_bell_shaped_and_checked_over_their_range():
    problem, seen = gemm(4, 64, 64, src_type="u8"), []
    checker, kernel = Checker(problem), NumpyKernel(problem, before=lambda given: seen.append(given["weights"].std()))
    assert checker.timing_arrays(kernel)["weights"].std() == pytest.approx(28, rel=0.05)
    assert checker.check(kernel).correct
    assert seen[0] == pytest.approx(256 / 12**0.5, rel=0.05)


def test_timing_arrays_are_shared_and_stay_normal_under_a_repeated_sum():
    problem = replace(CONV, post_ops=(Sum(), *RELU))
    checker, kernel = Checker(problem), NumpyKernel(problem)
    arrays = checker.timing_arrays(kernel)
    checker.timing_arrays(NumpyKernel(problem, "aBx8b"))
    assert all(checker.timing_arrays(kernel)[name] is array for name, array in arrays.items())
    run = kernel.bind(**arrays)
    for _ in range(20):
        run()
    assert all(((array == 0) | (np.abs(array) > 1e-20) & (np.abs(array) < 1e4)).all() for array in arrays.values())


@pytest.mark.parametrize(
    "problem",
    [
        replace(CONV, batch=40, input=(40, 40), post_ops=(Sum(), Activation("tanh"), Binary("mul", mask=15))),
        replace(CONV, batch=40, input=(40, 40), direction="bwd_weights"),
        BatchNorm(shape=(40, 30, 40, 40), direction="bwd_weights", scale=True, relu=True),
        Eltwise(shape=(5_000_000,), algorithm="swish", alpha=1),
    ],
)
def test_memory_stays_within_the_estimate(problem):
    idle = NumpyKernel(problem)
    idle.bind = lambda **arrays: lambda: None
    tracemalloc.start()
    try:
        assert not Checker(problem).check(idle).correct
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert required_bytes(problem) / 8 < peak < required_bytes(problem)
