"""benchdnn's shapes and options mean what they mean to benchdnn."""

import dataclasses
import re

import pytest

from tunery.primitives.attributes import Activation, Binary, Quantization, Sum
from tunery.primitives.conv import Conv
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.matmul import Matmul
from tunery.primitives.norm import LRN, BatchNorm
from tunery.readers import parse

SHAPE = "mb1ic4ih8oc8kh3"
GROUPED = "g2mb1ic4ih8oc8kh3"
CONV = Conv(batch=1, in_channels=4, out_channels=8, input=(8, 8), kernel=3, bias_type="f32")


def one(text, op=None):
    workload = parse(text, op)
    assert not workload.skipped
    (problem,) = workload
    return problem


@pytest.mark.parametrize(
    ("shape", "changes"),
    [
        (SHAPE, {}),
        ("kh3_oc8_ih8_ic4", {"batch": 2}),
        ("mb1ic4oc8_iw8kw3", {"input": (8,), "kernel": 3}),
        ("mb1ic4oc8_id8kd3", {"input": (8, 8, 8), "kernel": 3}),
        ("mb1ic4oc8_ih8iw8kh3kw3sh2", {"stride": (2, 1)}),
        (f"{SHAPE}dh1", {"dilation": 2}),
        (f"{SHAPE}ph1", {"padding": 1, "padding_end": 1}),
        (f"{SHAPE}oh8", {"padding": 1, "padding_end": 1}),
        (f"{SHAPE}oh4sh2", {"stride": 2, "padding": 0, "padding_end": 1}),
        (f"{SHAPE}oh8ph0", {"padding": 0, "padding_end": 2}),
        ("mb1ic4ih8oc8oh4kh1sh2", {"kernel": 1, "stride": 2}),  # -1 / 2 truncates to no padding
        (GROUPED, {"groups": 2}),
        (f"mb9{SHAPE}oc24", {"out_channels": 24}),
    ],
)
def test_keyed_shapes(shape, changes):
    fields = {"batch": 1, "in_channels": 4, "out_channels": 8, "input": (8, 8), "kernel": 3} | changes
    assert one(f"--conv {shape}") == Conv(bias_type="f32", **fields)


@pytest.mark.parametrize(
    ("options", "changes"),
    [
        ("--dir=FWD_D", {"bias_type": None}),
        ("--dir=FWD_I --bia-dt=bf16", {"bias_type": "bf16"}),
        ("--dir=FWD_B --bia-dt=bf16", {}),
        ("--dir=BWD_WB", {"direction": "bwd_weights"}),
        ("--dir=BWD_W", {"direction": "bwd_weights", "bias_type": None}),
        ("--alg=direct", {"algorithm": "direct"}),
        ("--alg=WINO", {}),
        ("--alg=convolution_direct --cfg=f32_full --attr-fpmath=f32:true --buffer-prefix=x", {"algorithm": "direct"}),
        ("--attr-scales=src:common:2+src0:host_scalar:3", {"scales": (Quantization("src", 0, 3),)}),
        ("--mb=7", {"batch": 7}),
        ("--mb=0 --mode=P -v5 --engine=gpu --skip-impl=ref,x --attr-scratchpad=user", {}),
        ("--cfg=u8s8s32", {"src_type": "u8", "weights_type": "s8", "dst_type": "s32"}),
        ("--cfg=bf16bf16f32", {"src_type": "bf16", "weights_type": "bf16"}),
        ("--dt=bf16 --dt=", {}),
        ("--dt=bf16 --reset", {}),
        (
            "--stag=nChw8c --wtag=hwio --dtag=axb",
            {"src_layout": "aBcd8b", "weights_layout": "cdba", "dst_layout": "acdb"},
        ),
        ("--attr-acc-mode=relaxed --attr-fpmath=bf16:true", {"accumulation": "relaxed", "fpmath": "bf16"}),
        ("--attr-post-ops=relu:0.5+sum:1e+2:3", {"post_ops": (Activation("relu", 0.5), Sum(100, 3))}),
        ("--attr-post-ops='sum;eltwise_gelu'", {"post_ops": (Sum(), Activation("gelu_tanh"))}),
        ("--attr-post-ops=bounded_relu:6", {"post_ops": (Activation("clip", 0, 6),)}),
        ("--attr-post-ops=binary_mul:s8:per_oc", {"post_ops": (Binary("mul", "s8", 2),)}),
        ("--attr-post-ops=add:f32:per_tensor:axb", {"post_ops": (Binary("add", "f32", 15, "axb"),)}),
        ("--attr-scales=wei:per_oc:0.5*", {"scales": (Quantization("weights", 1),)}),
        ("--attr-scales=src0:common:0.5*", {"scales": (Quantization("src", 0, 0.5),)}),
        ("--attr-oscale=per_oc:2", {"scales": (Quantization("weights", 1),)}),
        ("--attr-zero-points=dst:per_dim_1", {"zero_points": (Quantization("dst", 2),)}),
    ],
)
def test_options(options, changes):
    assert one(f"--conv {options} {SHAPE}") == dataclasses.replace(CONV, **changes)


@pytest.mark.parametrize(
    ("tag", "layout"),
    [("abx", "abcd"), ("goihw", "abcd"), ("abdec", "acdb"), ("axb", "acdb"), ("hwigo", "cdba"), ("xcab", "cdba")],
)
def test_grouped_weights_lose_their_group_axis(tag, layout):
    problem = one(f"--conv --wtag={tag} --attr-scales=wei:3 {GROUPED}")
    assert (problem.weights_layout, problem.inputs["weights_scales"].shape) == (layout, (8,))


def test_policies_of_matmul_follow_its_last_axes():
    problem = one("--matmul --dt=f32:s8:f32 --attr-scales=wei:per_oc --attr-zero-points=wei:per_ocic 2x3x4:1x4x5")
    assert (problem.inputs["weights_scales"].shape, problem.inputs["weights_zero_points"].shape) == ((5,), (4, 5))
    assert one("--matmul --bia_dt=f32 2x3x4:1x4x5:2x3x5").inputs["bias"].shape == (1, 3, 1)


def test_defaults_are_those_of_benchdnn():
    assert one("--bnorm ic3ih4") == BatchNorm(shape=(2, 3, 4, 4), training=True, epsilon=1 / 16)
    assert one("--lrn ic3iw4") == LRN(shape=(2, 3, 4), alpha=1 / 8192)
    assert one("--softmax 2x3x4").axis == 1
    assert one("--deconv ic3oc3ih4kh3sh2ph1").output == (7, 7)
    assert one("--bnorm --dir=FWD_I --flags=GS --attr-post-ops=relu ic3") == one("--bnorm --dir=FWD_I --flags=GCHR ic3")


def test_names_give_counts_and_repeats_add_up():
    workload = parse(f'{SHAPE}n"res2a*4" {SHAPE}_n"other" ic4ih8oc8kh1n"my layer:12"', op="conv")
    assert list(workload.counts.values()) == [5, 1]
    assert list(workload.names.values()) == ["res2a", "my layer:12"]


def test_lists_form_a_cross_product_whose_invalid_corners_are_skipped():
    workload = parse("--eltwise --inplace=true,false --dir=FWD_D,FWD_I\n--alg=clip,mish --alpha=0,2 --beta=1\n8x8")
    assert dict(workload.counts) == {one("--eltwise --alg=clip --beta=1 8x8"): 1}
    assert {(entry.line, entry.reason[:17]) for entry in workload.skipped} == {
        (3, "clip needs alpha "),
        (3, "activation 'mish'"),
    }
    assert len(workload.skipped) == 6


def test_options_persist_until_a_driver_starts_another_problem():
    workload = parse("--eltwise --dt=bf16\n1x2\n3x4\n--eltwise 5x6\n--dt=f16 --eltwise 7x8")
    assert [problem.type for problem in workload] == ["bf16", "bf16", "f32", "f16"]


def test_options_after_the_last_shape_are_reported():
    workload = parse(f"--conv {SHAPE} --dt=bf16")
    assert list(workload) == [CONV]
    assert [entry.text for entry in workload.skipped] == ["--dt=bf16"]


def test_match_keeps_some_problems():
    workload = parse('--matmul --match=fc[12]|9x9 1x2:2x3n"fc1" 2x2:2x3n"fc3" 9x9:9x3 --match= 4x2:2x3')
    assert [problem.src_shape for problem in workload] == [(1, 2), (9, 9), (4, 2)]


@pytest.mark.parametrize(
    ("shape", "op"),
    [
        (SHAPE, "conv"),
        ("ic4oc8", "ip"),
        ("ic4ih8kh2", "pool"),
        ("ic4ls3", "lrn"),
        ("ic4eps1", "bnorm"),
        ("2x3:3x4", "matmul"),
    ],
)
def test_unambiguous_keys_name_the_op(shape, op):
    assert one(shape).op == op


@pytest.mark.parametrize(
    "text",
    [
        f"OMP_NUM_THREADS=1 numactl --membind=0 ./benchdnn --mode=P --conv {SHAPE} 2>&1 | tee log",
        f"$ C:\\onednn\\benchdnn.exe --conv \\\n   --dt=f32 \\\n   {SHAPE} > out",
        f'0:PASSED (4 ms) __REPRO: --conv {SHAPE}n"x"\ntests:1 passed:1 skipped:0\ntotal: 0.01s; fill: 0.00s (20%);',
        f"perf,cpu,jit:avx2,,--mode=P --conv {SHAPE},0.01,0.2,51.3",
        f"Layers of the model\n-----\n\n  --conv  # all of them\n\t{SHAPE}  # --dt=bf16\n\n",
        f"\ufeff--CONV --DIR=fwd_b --dt=F32 --stag=ANY\r\n{SHAPE.upper()}\r\n",
        f"```\n1. `--conv {SHAPE}`\n```",
        f"conv1:\u00a0{SHAPE}n\u201cconv 1\u201d",
        "--conv --dir=FWD_B, \\\n  FWD_B\nmb1ic4 \\\n ih8oc8\\\nkh3",
    ],
)
def test_lines_as_people_paste_them(text):
    assert one(text) == CONV


def test_a_shape_that_is_passed_over_is_listed():
    workload = parse(f"--conv {SHAPE}\nthe other is {GROUPED}")
    assert [entry.line for entry in workload.skipped] == [2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"--conv\n--dtt=f32\n{SHAPE}", "line 2: unknown option --dtt; did you mean --dt"),
        (f"--conv\n\u2013dt=bf16\n{SHAPE}", "line 2: unknown option .*two hyphens"),
        (f"--conv --dt bf16 {SHAPE}", "--dt needs a value"),
        (f"--conv --dt=fp32 {SHAPE}", "'fp32' is not a data type"),
        (f"--conv --dt=f32:f32 {SHAPE}", "takes 1 or 3"),
        (f"--conv --dir=UP {SHAPE}", "--dir must be one of"),
        (f"--conv --axis=1 {SHAPE}", "--axis is not an option of conv"),
        (f"--conv --attr-scales=weights:common:1 {SHAPE}", "belong to src, wei"),
        (f"--conv --attr-post-ops=sum:x {SHAPE}", "the scale of sum must be a number"),
        (f"--conv {SHAPE}\n--dt=f32,bf16 g3ic4ih8oc8kh3", "line 2: 3 groups do not divide"),
        ("--conv ic4ih8iw8oc8kh3", "lacks kw"),
        ("--conv ic4id8ih8oc8kd3kh3", "both h and w"),
        ("--conv ic4ih2oc8kh5", "leaves no output"),
        (f"--conv {SHAPE}sh0", "sh must be at least 1"),
        (f"--conv --sum=1 {SHAPE}", "--sum names a driver and takes no value; .*--attr-post-ops=sum"),
        (f"--conv --binary=add {SHAPE}", "--binary names a driver .*--attr-post-ops=add"),
        (f"--conv {SHAPE}zz1", "unknown key 'zz'"),
        (f"--conv {SHAPE}ph", "cannot read 'ph'"),
        ("--conv --dt=f32", "no shape follows"),
        ("--matmul 2x3:4x5", "3 columns but weights have 4 rows"),
        ("--matmul 2x3:3x5:2x6", "has the shape"),
        ("--matmul 2x3", "takes 2"),
        ("--matmul --match=fc 2x3:3x4", "--match leaves none"),
        ("--matmul --match=( 2x3:3x4", "not a regular expression"),
        ("--eltwise --tag=any 2x3", "pass its producer's layout"),
        ("--bnorm --flags=X ic3", "its flags are GCHR"),
        ("2x3", "pass --op"),
        ("3x3:3x3", "pass --op"),
        ("ic3ih4", "pass --op"),
        ("", "it is empty"),
        ("# nothing\n\n", "it is empty"),
        ("hello", "holds no problem in benchdnn"),
    ],
)
def test_a_mistake_is_an_error_of_one_line(text, message):
    with pytest.raises(InvalidProblem, match=message) as raised:
        parse(text)
    assert "\n" not in str(raised.value)
    assert not isinstance(raised.value, Unsupported)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (f"--conv --dt=f64 {SHAPE}", "f64"),
        (f"--conv --attr-post-ops=dw:k3s1p1 {SHAPE}", "post-op 'dw'"),
        (f"--conv --wtag=bacde {GROUPED}", "grouped weights"),
        (f"--conv --attr-scales=wei:1 {GROUPED}", "mask 1 of grouped weights"),
        ("--matmul --strides=8x1:: 2x3:3x4", "--strides"),
        ("--pool --dir=BWD_D ic3ih4kh2", "BWD_D"),
        ("--pool --attr-post-ops=relu ic3ih4kh2", "--attr-post-ops"),
        ("--softmax --dtag=axb 2x3x4", "dst in layout axb"),
        ("--bnorm --flags=A ic3", "flag A"),
        ("--rnn --activation=TANH l1t1mb1sic1", "--rnn driver"),
        ("--graph --case=op/f32/add.json", "--graph driver"),
        (f"--conv --sum {SHAPE}", "--sum driver is not supported; .*--attr-post-ops=sum"),
        ("--pool ic3ih4kh2ph2", "wholly in the padding"),
        ("--conv mb1ic1iw2147483648oc1kw1", "2147483648"),
        ("--eltwise 2000000x2000000", "elements"),
        ("--conv mb0ic4ih8oc8kh3", "without elements"),
        ("--matmul 2x0:0x3", "without elements"),
        ("--matmul --grouped=0:2:3+5 8x4:2x4x6", "--grouped"),
        ("--matmul --dt=f16:u2:f16 2x3:3x4", "u2"),
        ("--matmul --attr-scales=wei:3:e8m0:32x1:dynamic_mx 2x32:32x4", "dynamic_mx"),
        ("--matmul --attr-post-ops=add:f32:per_mb_w 2x3:3x4", "per_mb_w"),
        ("--matmul --attr-post-ops=" + "+".join(["tanh"] * 33) + " 2x3:3x4", "33 post-ops"),
        ("--concat " + ":".join(["2x3"] * 1025), "1024 parts"),
        ("--softmax --alg=SOFTMAX_INF_AS_ZERO 2x3", "inf_as_zero"),
        ("--lrn ic3k0", "k > 0"),
    ],
)
def test_what_is_unsupported_is_skipped_or_else_is_the_error(line, reason):
    workload = parse(f"{line}\n--matmul 2x3:3x4")
    assert list(workload) == [Matmul(src_shape=(2, 3), weights_shape=(3, 4))]
    (entry,) = workload.skipped
    assert entry.line == 1
    assert re.search(reason, entry.reason)
    with pytest.raises(Unsupported, match=f"line 1: .*{reason}"):
        parse(line)
