"""oneDNN's logs, of every version and as they reach bug reports."""

import csv
import io
import re

import pytest

from tests.readers.verbose_lines import LINES, RELU, V0, V3, new
from tunery.primitives.errors import InvalidProblem
from tunery.readers import parse


@pytest.mark.parametrize(("line", "same"), LINES)
def test_a_line_is_the_problem_that_benchdnn_would_write(line, same):
    (expected,) = parse(same)
    line += ",12.25"
    with_decimal_commas = re.sub(r"(?<=\d)\.(?=\d)", ",", line)
    for text in (line, with_decimal_commas):
        workload = parse(f"{text}\n{text}")
        assert (workload.counts, workload.skipped) == ({expected: 2}, ())
        assert workload.logged_milliseconds == {expected: 24.5}


@pytest.mark.parametrize(("line", "same"), LINES)
def test_a_line_that_is_wrapped_anywhere_is_whole_again(line, same):
    expected = parse(same).counts
    line += ",1"
    # A blank that is lost between two numbers cannot be put back.
    lost = {match.start() + side for match in re.finditer(r"(?<=\d) (?=\d)", line) for side in (0, 1)}
    for cut in sorted(set(range(len("onednn_verbose,"), len(line))) - lost):
        workload = parse(f"  {line[:cut].rstrip()}\n  {line[cut:].lstrip()}\n")
        assert (workload.counts, workload.skipped) == (expected, ()), line[:cut]


@pytest.mark.parametrize("line", [line for line, _ in LINES])
def test_a_line_that_is_cut_anywhere_is_skipped(line):
    for cut in range(line.index("exec,") + len("exec,"), len(line) + 2):
        workload = parse(f"{RELU},2x3,1\n{f'{line},'[:cut]}\nEpoch 2, loss 0.5\n")
        assert (len(workload), [entry.line for entry in workload.skipped]) == (1, [2]), line[:cut]


@pytest.mark.parametrize("dialect", [{"delimiter": ";"}, {"delimiter": "\t"}, {"quoting": csv.QUOTE_ALL}])
def test_a_log_that_went_through_a_spreadsheet(dialect):
    log = "\n".join(f"{line},0.5" for line, _ in LINES)
    saved = io.StringIO()
    rows = (line.replace("1654764777013.145996", "1.65E+12").split(",") for line in log.split("\n"))
    csv.writer(saved, **dialect).writerows([*rows, ["onednn_verbose", "graph", "exec", "cpu", "1"]])
    assert parse(saved.getvalue()) == parse(log) == parse(log.replace(",", " , ").replace("_verbose ", "_verbose"))
    assert parse(log.replace("exec", "EXEC")) == parse(log)


def test_only_runs_are_counted_whatever_surrounds_them():
    log = f"""
        python train.py --pool 2x2 --lr=0.1
        onednn_verbose,v1,info,oneDNN v3.7.1 (commit 8d26)
        onednn_verbose,v1,primitive,info,template:operation,engine,primitive,implementation,prop_kind
        {RELU.replace("exec", "create:cache_miss")},2x3,100
        {RELU.replace("exec", "exec:external")},2x3,100
        onednn_verbose,v1,primitive,exec:check,primitive,unused argument (4113),src/common/primitive.cpp:74
        onednn_verbose,v1,graph,exec,cpu,100002,relu_post_ops,relu,,in0_f32:0:strided:undef:2x3:3s1,fpm:strict,dnnl,100
        {RELU},2x3,1
        Epoch 1:  10%|###  | 1/10{RELU},2x3,2.5e-1Epoch 2, loss 3
        #12 0.53 [rank 0] \x1b[32m{RELU},2x3,0.5\x1b[0m
        {RELU},2x3,2{RELU},2x3,4
        # {RELU},2x3,100
        224x224 images: 64
    """
    workload = parse(log)
    (problem,) = workload
    assert (workload.counts[problem], workload.logged_milliseconds[problem], workload.skipped) == (5, 7.75, ())


def test_a_benchdnn_command_in_a_log_is_read_too():
    workload = parse(f"./benchdnn --matmul 2x3:3x4\n{RELU},2x3,1\n./benchdnn --conv --batch=absent")
    assert [problem.op for problem in workload] == ["matmul", "eltwise"]
    assert [(entry.line, entry.reason) for entry in workload.skipped] == [(3, "cannot find the file of --batch=absent")]


def test_lines_of_a_batch_file_in_a_log_are_read_too():
    workload = parse(f"ic3oc4\n2x3\n--lr=0.1\n{RELU},2x3,1\n--softmax\n--axis=0\n4x5\n4x5 is done")
    assert [str(problem) for problem in workload][::2] == [
        "--ip --dir=FWD_I --bia-dt=f32 mb2ic3oc4",
        "--softmax --axis=0 4x5",
    ]
    assert (list(workload.counts.values()), workload.skipped) == ([1, 1, 1], ())


def matmul(src="src:f32::blocked:ab::f0", weights="wei:f32::blocked:ab::f0", attributes="", sizes="2x3:3x4"):
    return f"{V3}matmul,ref,undef,{src} {weights} {new('dst f32 ab')},{attributes},,{sizes}"


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (f"{V3}rnn,ref,forward_inference,{new('src_layer f32 abc')},,alg:vanilla_lstm,l1t1mb1sic1", "primitive rnn"),
        (matmul(src="src:f64::blocked:ab::f0"), "f64"),
        (matmul(src="src:f32::blocked:ab:8x1:f0"), "strides 8x1"),
        (matmul(weights="wei:f32::sparse:csr::f0"), "sparse"),
        (matmul(src="src:f32"), "cannot read the memory descriptor"),
        (matmul(attributes="attr-dropout"), "attribute dropout"),
        (matmul(attributes="attr-post-ops:prelu:2"), "post-op 'prelu'"),
        (matmul(sizes="*x3:3x4"), "run time"),
        (matmul(sizes="0x3:3x4"), "without elements"),
        (f"{V3}reorder,jit,undef,{new('src s8 ab')} dst:s8::blocked:ba::f1:s8m2,,,4x8", "compensation"),
        (f"{V3}eltwise,ref,backward_data,{new('data f32 ab', 'diff f32 ba')},,alg:eltwise_exp,2x3", "another type or"),
        (f"{V3}pooling,ref,backward_data,{new('src f32 abc', 'dst f32 abc')},,alg:pooling_max,mb1ic1_iw4kw2", "BWD_D"),
        (f"{V0}eltwise,jit,forward_training,fdata:ncdhw fdiff:undef,alg:eltwise_relu,mb1ic8ih4iw4", "depth"),
        (f"{V0}concat,simple,undef,in:f32_nchw out:f32_nchw,num:2,1x8x4x4", "neither the axis"),
        (f"{V0}reorder,jit,undef,in:f32_blocked out:f32_nchw,num:1,1x8x4x4", "format blocked"),
    ],
)
def test_what_cannot_run_is_listed_once_with_its_line_count_and_reason(line, reason):
    workload = parse(f"{RELU},2x3,1\n{line},0.5\n{line},0.25")
    (entry,) = workload.skipped
    assert (len(workload), entry.line, entry.count, entry.text) == (1, 2, 2, f"{line},0.5")
    assert reason in entry.reason
    assert len(parse(f"{line},1").skipped) == 1


def test_a_host_scalar_is_one_value_like_any_other():
    on_host = matmul(attributes="attr-scales:src0:0:f32:host_scalar+wei:2:f32 attr-zero-points:dst:0:s32:host_scalar")
    workload = parse(f"{on_host},1")
    assert workload == parse(f"{on_host.replace(':host_scalar', '')},1")
    assert workload[0].inputs["src_scales"].shape == ()


def test_assumed_values_are_noted():
    notes = {note for line, _ in LINES for notes in parse(f"{line},1").assumed.values() for note in notes}
    assert notes >= {"f32 data", "epsilon 1e-5", "alpha 0", "axis 1", "alpha 1e-4 and k 1", "no post-ops"}
    assert not parse(f"{RELU},2x3,1").assumed


def test_a_log_without_runs_says_so():
    with pytest.raises(InvalidProblem, match="logs no primitive that ran"):
        parse(f"{RELU.replace('exec', 'create')},2x3,1")
