"""Commands of MIOpenDriver and of Composable Kernel's offline drivers."""

import textwrap

import pytest

from tunery.primitives.errors import InvalidProblem
from tunery.readers import parse

CK_SIZES = "8 16 4 3 2 14 12 2 1 1 2 1 0 2 0"
CK_SHAPE = "mb8oc16ic4_ih14oh8kh3sh2ph1_iw12ow10kw2dw1pw0"
MIOPEN = "MIOpenDriver conv -n 8 -c 4 -H 14 -W 12 -k 16 -y 3 -x 3"
SHAPE = "mb8ic4oc16ih14iw12kh3kw3"
PLAIN = "--stag=abx --wtag=abx --dtag=abx"
LAST = "--stag=axb --wtag=axb --dtag=axb"
LOGGED = "MIOpen(HIP): Command [LogCmdConvolution] ./bin/"


@pytest.mark.parametrize(
    ("command", "same"),
    [
        (f"./conv_wrw_driver_offline 0 0 1 4 0 1 {CK_SIZES}", f"--conv --dir=BWD_W {PLAIN} {CK_SHAPE}"),
        (
            f"conv_wrw_driver_offline 1 3 1 4 0 1 {CK_SIZES} 120",
            f"--conv --dir=BWD_W --dt=f16:f32:f16 {LAST} {CK_SHAPE}",
        ),
        (
            f"a: conv_fwd_driver_offline 1 5 0 0 0 5 \\\n {CK_SIZES} # x",
            f"--conv --dir=FWD_I --dt=f16 {LAST} {CK_SHAPE}",
        ),
        (f"conv_bwd_driver_offline 1 0 0 0 0 5\n{CK_SIZES}\n12", f"--conv --dir=BWD_D --dt=f16 {LAST} {CK_SHAPE}"),
        (MIOPEN, f"--conv --dir=FWD_I,BWD_D,BWD_W {PLAIN} {SHAPE}"),
        (f"{MIOPEN} -F 6 -b 1 -t 1 -S -1 | tee x", f"--conv --dir=BWD_D,BWD_WB {PLAIN} {SHAPE}"),
        ("MIOpenDriver conv -F 1", f"--conv --dir=FWD_I {PLAIN} mb100ic3oc32ih32kh3"),
        (f"{MIOPEN} -F 1 -p 1 -u 2 -j 2 -g 2 -! 0", f"--conv --dir=FWD_I {PLAIN} g2{SHAPE}ph1sh2dw1"),
        (f"{MIOPEN} -F 1 -_ 3 -! 5 -@ 1 -# 2 -$ 1", f"--conv --dir=FWD_I {PLAIN} {SHAPE}id5kd1sd2pd1"),
        (f"{MIOPEN} -F 1 -z same -v 2", f"--conv --dir=FWD_I {PLAIN} {SHAPE}ph1sw2pw0"),
        (f"{MIOPEN} -F 1 -z valid -p 1", f"--conv --dir=FWD_I {PLAIN} {SHAPE}"),
        (f"{MIOPEN} -F 1 -m trans -u 2 -p 1 -Y 1", f"--deconv --dir=FWD_I {PLAIN} {SHAPE}sh2ph1oh28"),
        (f"{MIOPEN} -F 1 -I NHWC --fil_layout NHWC -O NHWC", f"--conv --dir=FWD_I {LAST} {SHAPE}"),
        (f"{MIOPEN.replace('conv', 'convbfp16')} -F 4", f"--conv --dir=BWD_W --dt=bf16 {PLAIN} {SHAPE}"),
        (
            f"{MIOPEN} -F 1 -r 0 -Z 0 -L 1 -g 0 -U -1 -N 1 -& 3 -~ 1 -J 1 -M 1 -d x.bin -e w.bin -S ConvOclDirectFwd",
            f"--conv --dir=FWD_I {PLAIN} {SHAPE}",
        ),
        (f"{MIOPEN} -F 1 --math_type 0", f"--conv --dir=FWD_I --attr-fpmath=tf32 {PLAIN} {SHAPE}"),
        (f"{MIOPEN} -F 1 -c 16 -Z 1 -L 8", f"--conv --dir=FWD_I --stag=aBx8b --dtag=aBx8b {SHAPE}ic16"),
        *(
            (f"{MIOPEN.replace('MIOpenDriver conv', start)} -F 1", f"--conv --dir=FWD_I --dt=bf16 {PLAIN} {SHAPE}")
            for start in (
                "convbfp16",
                "  $ convbfp16",
                "3. `convbfp16",
                "layer 1: convbfp16",
                "MIOpenDriver \\\n convbfp16",
            )
        ),
        (MIOPEN.replace("conv", "convint8"), f"--conv --dir=FWD_I --dt=s8:s8:s32 {PLAIN} {SHAPE}"),
    ],
)
def test_a_command_is_the_problem_that_benchdnn_would_write(command, same):
    workload = parse(f"Run this:\n{command}\nDone.\n")
    assert not workload.skipped
    assert workload.counts == parse(same).counts


@pytest.mark.parametrize("width", range(30, 70))
def test_a_wrapped_command_is_whole_again(width):
    command = f"{MIOPEN} --conv_stride_h 2 --in_layout NHWC -m conv -F 1 -t 1"
    cut = [command[start : start + width] for start in range(0, len(command), width)]
    for lines in (cut, textwrap.wrap(command, width, break_on_hyphens=False)):
        assert parse("\n".join(lines)).counts == parse(command).counts


def test_a_log_counts_runs_and_lists_what_it_cannot_read():
    search = f"MIOpen(HIP) 12.5: Command [LogCmdFindConvolution] {MIOPEN}"
    lines = [f"{search} -F 1", f"{search} -F 2", "epoch 1", *[f"{LOGGED}{MIOPEN} -F 1 -t 1"] * 3]
    lines += [f"{LOGGED}MIOpenDriver bnorm -n 8 -c 4 -m 1"] * 2 + [f"{LOGGED}{MIOPEN}"]
    workload = parse("\n".join(lines))
    assert {problem.direction: count for problem, count in workload.counts.items()} == {"fwd": 3, "bwd_data": 1}
    assert [(entry.line, entry.count) for entry in workload.skipped] == [(7, 2), (9, 1)]
    assert "cut short" in workload.skipped[1].reason


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (f"{MIOPEN} -Z 1 -L 4", "-L 4"),
        (f"{MIOPEN} -R fp8", "--wei_cast_type fp8"),
        ("bnormfp16 -n 8 -c 4", "bnormfp16"),
    ],
)
def test_what_the_driver_takes_and_tunery_lacks_is_skipped(command, reason):
    workload = parse(f"{command}\nconv -F 1\npython train.py --model conv -n 8\n# conv -F 2")
    assert (len(workload), [entry.line for entry in workload.skipped]) == (1, [1])
    assert reason in workload.skipped[0].reason


def test_syntaxes_mix_in_order():
    workload = parse(
        f"--matmul 2x3:3x4\n{MIOPEN} -F 2\n# {MIOPEN}\nconv_wrw_driver_offline 0 0 1 4 0 1 {CK_SIZES}\n1x3:3x4"
    )
    assert [problem.direction for problem in workload] == ["fwd", "bwd_data", "bwd_weights", "fwd"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("conv_wrw_driver_offline 0 0 1 4 0 1 128", "takes 21 integers, not 7"),
        (f"conv_fwd_driver_offline 0 0 1 4 0 1 {CK_SIZES} 120", "takes 21 integers, not 22"),
        (f"conv_wrw_driver_offline 0 0 1 4 0 x {CK_SIZES}", "nrepeat must be an integer"),
        (f"conv_wrw_driver_offline 2 0 1 4 0 1 {CK_SIZES}", "layout 2 is not supported"),
        (f"{MIOPEN} -Q 8", "unknown option -Q"),
        (f"{MIOPEN} -F", "-F needs a value"),
        (f"{MIOPEN} -F 8", "-F is a sum"),
        (f"{MIOPEN} -u 0 -z same", "must be positive"),
        (f"{MIOPEN} -g 3", "3 groups do not divide"),
    ],
)
def test_a_mistake_is_an_error(command, message):
    with pytest.raises(InvalidProblem, match=f"line 2: .*{message}"):
        parse(f"\n{command}")
