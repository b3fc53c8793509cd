"""The GEMMs of MKL's logs, ROCm's benchmark commands, ckProfiler and TunableOp."""

import csv
import importlib.util
import io
import os
import platform
import subprocess
import sys
import textwrap
from argparse import Namespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.readers.gemm_lines import GEMMS, HIPBLASLT, LINEAR, LOGGED_HIPBLASLT, ROCBLAS, mkl
from tests.readers.verbose_lines import RELU
from tunery.cli.inputs import read_inputs
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.matmul import Matmul
from tunery.readers import parse

SGEMM = "SGEMM(T,N,96,20,48,@,@,48,@,48,@,@,96)"


def matmul(text):
    return parse(f"--matmul {text}")[0]


@pytest.mark.parametrize(("line", "same"), GEMMS)
def test_a_line_is_the_problem_that_benchdnn_would_write(line, same):
    workload = parse(f"Run this:\n{line}\nmake -j 8\n{line}")
    assert (workload.counts, workload.skipped) == ({matmul(same): 2}, ())
    assert sum(workload.logged_milliseconds.values()) == (3 if "1.5" in line else 0)


@given(
    st.tuples(*[st.integers(1, 4) | st.integers(1, 5000)] * 3),
    st.integers(1, 9),
    st.tuples(st.booleans(), st.booleans()),
    st.tuples(*[st.sampled_from([0, 0, 3])] * 3),
)
def test_every_syntax_gives_back_the_product_that_was_written(sizes, batch, transposed, gaps):
    """X (m by k) times W (k by n), with `gaps` after each stored row."""
    (m, n, k), (x_t, w_t) = sizes, transposed
    ldx, ldw, ldy = (m if x_t else k) + gaps[0], (k if w_t else n) + gaps[1], n + gaps[2]
    sx, sw, sy = ldx * (k if x_t else m), ldw * (n if w_t else k), ldy * m
    tw, tx = "NT"[w_t], "NT"[x_t]
    flags = f"-m {n} -n {m} -k {k} --lda {ldw} --ldb {ldx} --ldc {ldy} --ldd {ldy} -r f32_r --batch_count {batch}"
    flags += f" --stride_a {sw} --stride_b {sx} --stride_c {sy} --stride_d {sy}"
    lines = [
        mkl(f"SGEMM_BATCH({tw},{tx},{n},{m},{k},@,@,{ldw},@,{ldx},@,@,{ldy},1,{batch})"),
        mkl(f"SGEMM_BATCH_STRIDED({tw},{tx},{n},{m},{k},@,@,{ldw},{sw},@,{ldx},{sx},@,@,{ldy},{sy},{batch})"),
        f"hipblaslt-bench --transA {tw} --transB {tx} {flags}",
        f"rocblas-bench -f gemm_strided_batched --transposeA {tw} --transposeB {tx} {flags}",
        f"ckProfiler batched_gemm 0 {2 * x_t + w_t} 0 0 0 1 {m} {n} {k} {ldx} {ldw} {ldy} {sx} {sw} {sy} {batch}",
        f"GemmStridedBatchedTunableOp_float_{tw}{tx},{(tw + tx).lower()}_{n}_{m}_{k}_B_{batch}_ld_{ldw}_{ldx}_{ldy}",
    ]
    lead, tags = ((batch,), ("abc", "acb")) if batch > 1 else ((), ("ab", "ba"))
    expected = Matmul(
        src_shape=(*lead, m, k),
        weights_shape=(*lead, k, n),
        src_layout=tags[x_t],
        weights_layout=tags[w_t],
        dst_layout=tags[0],
    )
    workload = parse("\n".join(lines))
    assert (workload.counts, workload.skipped) == ({expected: len(lines)}, ())
    assert parse(str(expected))[0] == expected
    if min(sizes) > 1:
        noted = {note.split(",")[0] for note in workload.assumed[expected] if note.startswith("dense")}
        assert noted == {f"dense {name}" for name, gap in zip(("src", "weights", "dst"), gaps, strict=True) if gap}


def test_the_log_of_pytorch_gives_the_products_that_it_computed():
    if not importlib.util.find_spec("torch") or (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("needs a PyTorch that has MKL")
    program = """
        from torch import backends, linalg, nn, ones
        backends.mkldnn.enabled = False
        nn.functional.linear(ones(20, 48), ones(96, 48))
        ones(48, 21).T @ ones(48, 96)
        ones(22, 48) @ ones(48)
        ones(23, 100)[:, :48] @ ones(48, 96)
        linalg.lu_factor(ones(8, 8).tril())
    """
    command = [sys.executable, "-c", textwrap.dedent(program)]
    log = subprocess.run(command, env=os.environ | {"MKL_VERBOSE": "1"}, capture_output=True, text=True, check=True)
    workload = parse(log.stdout)
    plain = "--stag=ab --wtag=ab --dtag=ab"
    expected = (LINEAR, f"{plain} --stag=ba 21x48:48x96", f"{plain} 22x48:48x1", f"{plain} 23x48:48x96")
    assert list(workload) == list(workload.logged_milliseconds) == [matmul(text) for text in expected]
    assert "dense src, where the call has the strides 100x1" in workload.assumed[workload[3]]
    assert [entry.reason for entry in workload.skipped] == ["MKL's SGETRF is not supported"]


def test_heads_that_lie_side_by_side_are_a_layout():
    workload = parse(mkl("SGEMM_BATCH_STRIDED(T,N,96,20,48,@,@,240,48,@,240,48,@,@,96,1920,5)"))
    assert list(workload) == [matmul("--stag=bac --wtag=cab --dtag=abc 5x20x48:5x48x96")]
    assert workload.assumed[workload[0]] == ("alpha 1 and beta 0, which the line does not show",)


def test_the_groups_of_a_batch_share_its_time_by_their_work():
    workload = parse(mkl("SGEMM_BATCH({T,N},{N,N},{6,6},{2,2},{4,4},@,@,{4,6},@,{4,4},@,@,{6,6},2,{2,6})", "4ms"))
    assert {(p.weights_shape, p.weights_layout): time for p, time in workload.logged_milliseconds.items()} == {
        ((2, 4, 6), "acb"): 1,
        ((6, 4, 6), "abc"): 3,
    }


def test_calls_are_counted_and_timed_whatever_surrounds_them():
    log = f"""
        $ MKL_VERBOSE=1 python model.py --lr=0.1
        MKL_VERBOSE Intel(R) MKL 2019.0 Update 3 Product build 20190125 for Intel(R) 64 architecture, Lnx 2.33GHz
        MKL_VERBOSE oneMKL 2024.0 Update 2 Product build 20240605 for Intel(R) 64 architecture
        {mkl(SGEMM, "2.00s")}
        [rank 0] {mkl(SGEMM, "250,00us").replace("6a0", "7b0")}{mkl(SGEMM, "500000ns")}
        {mkl(SGEMM, "1.00ms")}{RELU},2x3,1
    """
    workload = parse(log)
    assert (list(workload.counts.values()), workload.skipped) == ([4, 1], ())
    assert workload.logged_milliseconds[matmul(LINEAR)] == 2001.75


def test_a_line_of_mkl_is_whole_again_if_wrapped_and_listed_if_cut():
    line = mkl(SGEMM)
    for cut in range(len("MKL_VERBOSE S"), line.index("ms CNR") + 2):
        wrapped = parse(f"{line}\n{line[:cut]}\n{line[cut:]}")
        assert (list(wrapped.logged_milliseconds.values()), wrapped.skipped) == ([3], ()), line[:cut]
        assert [entry.line for entry in parse(f"{line}\n{line[:cut]}\nEpoch 2, loss 0.5\n{line}").skipped] == [2]


@pytest.mark.parametrize("command", [LOGGED_HIPBLASLT, f"{HIPBLASLT} --bias_vector --beta -1.5 -r bf16_r -v -i 3"])
def test_a_wrapped_command_is_whole_again(command):
    for width in range(40, 90):
        cut = [command[start : start + width] for start in range(0, len(command), width)]
        for lines in (cut, textwrap.wrap(command, width, break_on_hyphens=False)):
            if " " in lines[-1].strip():  # a word alone on a line could be another program's
                assert parse("\n".join(lines)) == parse(command), lines


def test_counted_commands_and_the_output_of_their_runs():
    output = "[0]:transA,transB,m,n,k,hipblaslt-Gflops,us\n    T,N,96,20,48,12.5,14\n    --Solution index: 1234\n"
    workload = parse(f"     12 ./rocblas-bench -f gemm {ROCBLAS}\n3 {HIPBLASLT}\n{output}")
    assert (list(workload.counts.values()), workload.skipped) == ([12, 1], ())
    assert workload.assumed[workload[1]] == ("-r f16_r, the program's default",)


@pytest.mark.parametrize("dialect", [{"delimiter": ";"}, {"delimiter": "\t"}, {"quoting": csv.QUOTE_ALL}])
def test_results_of_tunable_op_that_went_through_a_spreadsheet(dialect):
    rows = ["Validator,PT_VERSION,2.6.0", *(line for line, _ in GEMMS if "TunableOp" in line)]
    saved = io.StringIO()
    csv.writer(saved, **dialect).writerows([cell.replace(".", ",") for cell in row.split(",")] for row in rows)
    assert parse(saved.getvalue()) == parse(saved.getvalue().upper()) == parse("\n".join(rows))


def test_a_row_on_the_command_line_is_not_taken_for_a_file():
    arguments = Namespace(inputs=["GemmTunableOp_float_TN,tn_96_20_48,Default,0.011"], op=None, dim=[])
    assert list(read_inputs(arguments)) == [matmul(LINEAR)]


def test_a_row_of_tunable_op_whose_operator_is_damaged_is_listed():
    workload = parse("GemmTunableOp_float_TN,tn_96_20_48\nfirst layer,tn_96_21_48")
    assert (len(workload), [entry.line for entry in workload.skipped]) == (1, [2])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (mkl(SGEMM.replace("S", "D")), "f64"),
        (mkl(SGEMM.replace("S", "C")), "MKL's CGEMM is not"),
        (mkl(SGEMM.replace("20", "0")), "no elements"),
        (mkl(SGEMM.replace("@,48,@,48", "@,47,@,48")), "leading dimension of weights is 47"),
        (mkl("SGEMM(T,N,96,20,48,...)"), "6 arguments"),
        (mkl(f"SGEMM_BATCH(N,N{',@' * 13})"), "logs the addresses of SGEMM_BATCH's sizes"),
        (mkl("SGEMM_PACK(A,T,96,20,48,@,@,48,@)"), "SGEMM_PACK"),
        (mkl("FFT(srfo64,input_strides:{0,1},tLim:1,desc:@)"), "FFT"),
        (f"{HIPBLASLT} --a_type f8_fnuz_r", "f8_fnuz_r"),
        (f"{HIPBLASLT} --scaleA 2", "--scaleA"),
        (f"{HIPBLASLT} --grouped_gemm -m 5", "--grouped_gemm"),
        (f"{HIPBLASLT} --activation_type clamp", "clamp"),
        ("hipblaslt-bench --yaml shapes.yaml", "in a file"),
        ("rocblas-bench -f trsm -r f32_r --side L --whatever 1", "trsm"),
        ("rocblas-bench -f gemm -r c", "--precision c"),
        ("ckProfiler gemm_universal 7 1 1 1 0 5 20 96 48 48 48 96 1", "data type 7"),
        ("ckProfiler gemm_add_relu 1 1 1 1 0 5 20 96 48 48 48 96 96", "gemm_add_relu"),
        ("ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_Half_TN,tn_8_8_8_ld_8_8_8_rw_0_bias_None", "ScaledGemm"),
        ("GemmTunableOp_c10::complex<float>_NN,nn_8_8_8", "complex"),
        ("GemmTunableOp_float_TN,tn_96_20_48_ld_48", "cannot read the sizes"),
    ],
)
def test_what_cannot_run_is_listed_once_with_its_count_and_reason(line, reason):
    workload = parse(f"{HIPBLASLT}\n{line}\n{line.replace('6a0', '7b0')}")
    (entry,) = workload.skipped
    assert (len(workload), entry.line, entry.count) == (1, 2, 2)
    assert reason in entry.reason


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{HIPBLASLT} --transa T", "unknown option --transa"),
        (f"{HIPBLASLT} --transA X", "--transA must be one of"),
        (f"{HIPBLASLT} --a_type half", "--a_type must be one of"),
        (f"{HIPBLASLT} -m", "-m needs a value"),
        (f"{HIPBLASLT} -m -5", "no elements"),
        (f"rocblas-bench {ROCBLAS}", "needs a function"),
        ("ckProfiler gemm 1 1 1 1 0 5 20 96 48", "needs 12 integers, not 9"),
    ],
)
def test_a_mistake_is_an_error(command, message):
    with pytest.raises(InvalidProblem, match=f"line 2: .*{message}"):
        parse(f"{HIPBLASLT}\n{command}")
