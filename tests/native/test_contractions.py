"""Matmul, inner product and convolution against float64, between guard pages, on every instruction set."""

import itertools

import numpy as np
import pytest

from tests.checks.problems import random_problem
from tests.native.harness import SUPPORTED_TARGETS, TARGETS, assert_right, sample_choices
from tunery.native.contraction.direct import Direct
from tunery.native.contraction.direct_gradient import DirectGradient
from tunery.native.kernel import build_kernel
from tunery.native.machine import isa_of
from tunery.native.registry import default_choice, solvers_for
from tunery.primitives.attributes import Activation, Quantization, Sum
from tunery.primitives.conv import Conv
from tunery.primitives.matmul import Matmul
from tunery.readers import parse

BEST = SUPPORTED_TARGETS[-1]
NHWC = "--stag=axb --dtag=axb"


def changed(solver, problem, target, **values):
    return solver.choice(solver.nearest(problem, target, **{**solver.default(problem, target), **values}))


def result(problem, target, choice, **arrays):
    return np.asarray(build_kernel(problem, target, choice)(**arrays))


@pytest.mark.parametrize("op", ["conv", "deconv", "ip", "matmul"])
@pytest.mark.parametrize("target", TARGETS)
def test_random_problems(op, target):
    first = 100 * len(target.hardware.isa) + target.threads
    for seed in range(first, first + 12):
        problem = random_problem(op, seed)
        for choice in sample_choices(problem, target, 2, seed)[::2]:
            assert_right(problem, target, choice)


@pytest.mark.parametrize("types", ["f32:f32:f32", "bf16:bf16:bf16", "u8:s8:u8"])
@pytest.mark.parametrize("target", TARGETS)
def test_every_register_tile_on_and_under_its_edge(types, target):
    src, weights, dst = types.split(":")
    lanes = isa_of(target).lanes
    for rows, vectors in itertools.product(range(1, 10), range(1, 5)):
        problem = Matmul(
            src_shape=(rows, 12),
            weights_shape=(12, vectors * lanes - (rows + vectors) % 2),
            src_type=src,
            weights_type=weights,
            dst_type=dst,
            bias_type="f32",
            post_ops=(Sum(), Activation("relu")),
        )
        widest = Direct().space(problem, target)["tile"][0]
        assert_right(problem, target, changed(Direct(), problem, target, tile=widest, threads=1, column_parts=1))


@pytest.mark.parametrize(
    "line",
    [
        # Several boxes, panels and chunks of the reduction, each with a remainder.
        f"--conv {NHWC} --attr-post-ops=sum+relu mb3ic37ih13oc150kh3ph1",
        f"--conv {NHWC} --dt=bf16 --attr-post-ops=gelu_erf mb2ic70ih9oc131kh3ph1sh2",
        f"--conv {NHWC} --dt=s8:s8:u8 --attr-scales=wei:per_oc --attr-zero-points=src:common:-3 mb2ic132ih8oc70kh3ph1",
        "--conv --stag=abx --wtag=abx --dtag=abx --dir=BWD_D mb2ic21ih11oc67kh5ph1sh3",
        "--conv --stag=aBx8b --dtag=aBx16b g3mb2ic15ih7oc27kh3ph2dh1",
        # Few input channels.
        f"--conv {NHWC} mb2ic3ih21oc40kh7ph3sh2",
        f"--conv {NHWC} --dt=bf16 mb2ic3ih21oc40kh7ph3sh2",
        f"--conv {NHWC} --dt=u8:s8:s32 --dir=FWD_I mb2ic3ih21oc40kh7ph3sh2",
        f"--conv {NHWC} --dt=s8:s8:f32 --attr-zero-points=src:common:5 mb1ic1ih9oc17kh5ph4",
        f"--conv {NHWC} --dt=s8:s8:f32 mb1ic1ih9oc17kh5ph6",
        "--conv --stag=abx --dtag=axb mb1ic2ih19oc24kh3ph1",
        "--conv --stag=abx --dtag=axb mb2ic3ih21oc32kh3ph1sh2",
        "--conv --stag=abx --dtag=axb --dt=bf16 mb1ic4ih18oc8kh3",
        "--conv --stag=abx --dtag=axb --dt=s8:s8:f32 --attr-zero-points=src:common:5 mb2ic3ih19oc17kh5ph2sh2",
        "--conv --stag=abx --dtag=axb --dt=u8:s8:s32 --dir=FWD_I mb1ic4ih17oc16kh3ph1",
        # Depthwise.
        f"--conv {NHWC} --attr-post-ops=relu g83mb2ic83ih12oc83kh3ph1",
        f"--conv {NHWC} --dir=FWD_B --attr-post-ops=clip:-1:1 g48mb1ic48ih16oc48kh3ph1",
        f"--conv {NHWC} --dir=FWD_B --dt=bf16 g24mb1ic24ih14oc24kh3ph1",
        f"--conv {NHWC} --dir=BWD_D g83mb2ic83ih12oc83kh3ph1sh2",
        f"--conv {NHWC} --dir=BWD_WB g83mb3ic83ih12oc83kh5ph2sh2",
        f"--conv {NHWC} --dt=u8:s8:s8 --attr-zero-points=src:common:9 g35mb1ic35ih9oc35kh3ph1",
        f"--conv {NHWC} --dt=bf16 --attr-post-ops=sum+clip:0:6 g40mb2ic40ih31oc40kh5ph2sh2",
        f"--conv {NHWC} --dt=bf16:bf16:f32 --wtag=abx --attr-post-ops=hardswish:0.2:0.5 g19mb1ic19ih16oc19kh7ph8",
        f"--conv {NHWC} --dir=BWD_D g56mb2ic56iw45oc56kw3pw0",
        "--conv --stag=axb --dtag=abx g24mb1ic24ih30oc24kh3ph1sh2",
        "--conv --stag=axb --dtag=axb g24mb1ic24ih17oc24kh7ph3sh2",
        "--conv --stag=axb --dtag=axb g20mb1ic20ih15oc20kh5ph1",
        # Groups of a few channels, which share a vector.
        f"--conv {NHWC} --attr-post-ops=relu g21mb2ic84ih9oc84kh3ph1",
        "--conv --stag=abx --wtag=axb --dtag=abx --dt=bf16 g9mb1ic27ih9oc72kh3ph1sh2",
        f"--conv {NHWC} --dt=u8:s8:s32 --dir=FWD_I --attr-zero-points=src:per_dim_1 g37mb1ic37ih7oc74kh2dh1",
        f"--conv {NHWC} --wtag=xba g35mb1ic70ih5oc70kh1",
        f"--conv {NHWC} --dir=BWD_D g11mb1ic44ih7oc44kh3ph1",
        # Gradients of the weights, with an odd number of images to pair.
        f"--conv {NHWC} --wtag=axb --dir=BWD_WB --alg=direct mb5ic70ih9oc131kh3ph1",
        f"--conv {NHWC} --wtag=abx --dir=BWD_W --dt=bf16 --alg=direct mb5ic70ih9oc67kh3ph1sh2",
        f"--conv {NHWC} --dir=BWD_W --dt=bf16 mb3ic41ih11oc67kh1",
        "--conv --stag=abx --wtag=abx --dtag=abx --dir=BWD_WB mb3ic19id5oc35kd3pd1",
        "--ip --dir=BWD_WB --stag=abx --wtag=axb mb131ic19ih3oc70",
        # Weights that are read in place, transposed or broadcast.
        "--matmul --stag=abc --wtag=abc --dtag=abc 3x29x150:3x150x83",
        "--matmul --stag=abdc --wtag=abdc --dtag=abcd 2x1x29x150:1x3x150x83",
        "--matmul --dt=u8:s8:s32 --stag=abc --dtag=abc 3x41x1100:1x1100x70",
    ],
)
@pytest.mark.parametrize("target", TARGETS)
def test_blocking(line, target):
    (problem,) = parse(line)
    for choice in sample_choices(problem, target, 3)[::2]:
        assert_right(problem, target, choice)


@pytest.mark.parametrize(
    "line",
    [
        "--matmul --dt=bf16 1x2501:2501x70",
        "--matmul --dt=bf16:bf16:f32 --attr-post-ops=sum+relu 13x64:64x131",
        "--matmul --attr-fpmath=bf16 4x33:33x19",
        "--conv --dt=bf16 --stag=abx mb1ic7ih3oc50kh3ph1",
    ],
)
@pytest.mark.parametrize("target", TARGETS)
def test_few_rows_keep_bf16_weights_in_16_bits(line, target):
    (problem,) = parse(line)
    space = Direct().space(problem, target)
    dots = [dot for dot in space["dot"] if dot != "f32"]
    assert dots
    for dot, tile in itertools.product(dots, space["tile"]):
        assert_right(problem, target, changed(Direct(), problem, target, dot=dot, tile=tile))


def test_every_split_of_the_reduction():
    (problem,) = parse(f"--conv {NHWC} --dir=BWD_WB mb7ic20ih9oc35kh3ph1")
    for splits, threads in itertools.product((1, 2, 3), repeat=2):
        assert_right(problem, BEST, changed(DirectGradient(), problem, BEST, splits=splits, threads=threads))


def test_a_transposed_bias_gradient_sums_the_outputs_that_no_tap_reaches():
    assert_right(parse("--deconv --dir=BWD_WB mb3ic3oc65_ih1oh2kh2dh2ph0_iw8ow9kw1pw0")[0], BEST)


def test_weights_are_read_in_place_only_where_the_chosen_layout_makes_them_a_matrix():
    (problem,) = parse("--ip --dir=BWD_D --wtag=axb mb8ic31ih2iw1oc8")
    assert_right(problem, BEST, changed(Direct(), problem, BEST, packing="none"))
    assert Direct().conflict(problem, BEST, changed(Direct(), problem, BEST, packing="none", layout="aBx16b").config)


def test_padding_the_weights_never_changes_a_result():
    problem = Matmul(src_shape=(2, 9, 128), weights_shape=(1, 128, 256))
    rng = np.random.default_rng(0)
    arrays = {name: rng.standard_normal(spec.shape, np.float32) for name, spec in problem.inputs.items()}
    paddings = Direct().space(problem, BEST)["weights_padding"]
    results = [result(problem, BEST, changed(Direct(), problem, BEST, weights_padding=p), **arrays) for p in paddings]
    assert len(results) > 1
    assert all(np.array_equal(results[0], other) for other in results[1:])


@pytest.mark.parametrize("target", TARGETS)
def test_int8_extremes_neither_saturate_nor_round(target):
    problem = Matmul(src_shape=(3, 4001), weights_shape=(4001, 5), src_type="u8", dst_type="s32")
    weights = np.tile(np.array([-128, 127, 1, -1, 0], np.int8), (4001, 1))
    dst = result(
        problem, target, default_choice(problem, target), src=np.full((3, 4001), 255, np.uint8), weights=weights
    )
    assert dst.tolist() == [[255 * 4001 * weight for weight in (-128, 127, 1, -1, 0)]] * 3


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize("target", TARGETS)
def test_a_nan_reaches_only_the_outputs_that_read_it(dtype, target):
    shape = {"batch": 1, "in_channels": 3, "out_channels": 5, "input": (9, 9), "kernel": 3, "padding": 1}
    problem = Conv(**shape, src_type=dtype, post_ops=(Activation("relu"),), algorithm="direct")
    arrays = {name: np.ones(spec.shape, spec.dtype) for name, spec in problem.inputs.items()}
    arrays["src"][0, 0, 4, 4] = np.nan
    expected = np.zeros((1, 5, 9, 9), bool)
    expected[:, :, 3:6, 3:6] = True
    for choice in sample_choices(problem, target):
        assert np.array_equal(np.isnan(result(problem, target, choice, **arrays).astype(np.float32)), expected)


def test_weights_with_a_layout_and_scales_are_read_on_every_run():
    problem = Matmul(src_shape=(2, 3), weights_shape=(3, 4), weights_layout="ab", scales=(Quantization("src"),))
    kernel = build_kernel(problem, BEST, default_choice(problem, BEST))
    arrays = {name: np.ones(spec.shape, np.float32) for name, spec in problem.tensors.items()}
    run = kernel.bind(**arrays)
    run()
    arrays["weights"] *= 2
    arrays["src_scales"] *= 5
    run()
    assert (arrays["dst"] == 30).all()


@pytest.mark.parametrize("direction", ["FWD_I", "BWD_D", "BWD_WB"])
@pytest.mark.parametrize("layouts", [NHWC, "--stag=abx --wtag=abx --dtag=abx"])
def test_scratch_does_not_grow_with_the_batch(direction, layouts):
    small, large = (parse(f"--conv {layouts} --dir={direction} mb{batch}ic64ih14oc64kh3ph1")[0] for batch in (64, 4096))
    for solver in solvers_for(small, BEST):
        choice = solver.choice(solver.default(small, BEST))
        assert build_kernel(large, BEST, choice).scratch_bytes <= 1.1 * build_kernel(small, BEST, choice).scratch_bytes


def test_any_offers_all_four_layouts_and_the_kernel_names_the_choice():
    (problem,) = parse("--conv mb2ic20ih6oc20kh3")
    chosen = {}
    for layout in Direct().space(problem, BEST)["layout"]:
        choice = changed(Direct(), problem, BEST, layout=layout)
        assert_right(problem, BEST, choice)
        chosen[layout] = build_kernel(problem, BEST, choice).outputs["dst"].layout
    assert chosen == {"axb": "acdb", "abx": "abcd", "aBx16b": "aBcd16b", "aBx8b": "aBcd8b"}
