"""Any text gives a workload or a one-line error, and text past a limit is refused before it costs anything."""

import io
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.readers.gemm_lines import GEMMS
from tests.readers.verbose_lines import LINES, RELU, V3
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.registry import PROBLEM_TYPES
from tunery.readers import collector, decodings, parse, read, read_stream, text
from tunery.readers.benchdnn import options
from tunery.readers.verbose import reader as verbose

SEEDS = [
    *(f"{line},1.5" for line, _ in LINES),
    *(same for _, same in LINES),
    *(line for line, _ in GEMMS),
    './benchdnn --split --axis=1 --match=x --dt=f32,s8 2x3:2x4n"a*2"',
    "--conv --cfg=u8s8u8 --wtag=xcab --attr-oscale=per_oc:2* g2ic4oc4id4kd3",
    "conv_wrw_driver_offline 0 0 1 4 0 1 8 16 4 3 3 14 14 1 1 1 1 0 0 0 0",
    "MIOpen(HIP): [LogCmdConvolution] MIOpenDriver convfp16 -n 2 -c 4 -H 8 -W 8 -k 4 -u 2 -z same -g 2 -m conv -F 1",
]
PIECES = [
    "",
    *[
        "0",
        "-1",
        "1e99",
        "99999999999999999999",
        ",",
        ":",
        "x",
        "+",
        "_",
        "-",
        "--",
        "=",
        "\\",
        '"',
        "'",
        "*",
        "#",
        ".",
        "g",
        "any",
        "undef",
    ],
    " ",
    "\n",
    "\\\n",
]


def assert_read_or_refused(descriptor, op=None):
    try:
        workload = parse(descriptor, op)
    except InvalidProblem as error:
        assert str(error).isprintable()
    else:
        assert workload or workload.skipped
        assert all(parse(str(problem))[0] == problem for problem in workload)
        assert all(f"{entry.text}{entry.reason}".isprintable() for entry in workload.skipped)


@st.composite
def mutated(draw):
    line = draw(st.sampled_from(SEEDS))
    for _ in range(draw(st.integers(1, 3))):
        donor = draw(st.sampled_from(SEEDS))
        start, offset = draw(st.integers(0, len(line))), draw(st.integers(0, len(donor)))
        piece = draw(st.sampled_from(PIECES) | st.text(max_size=2) | st.just(donor[offset : offset + 12]))
        line = line[:start] + piece + line[start + draw(st.integers(0, 6)) :]
    return line


@settings(max_examples=1000)
@given(mutated())
def test_mutated_descriptors(descriptor):
    assert_read_or_refused(descriptor)


@given(st.text(), st.sampled_from([None, *PROBLEM_TYPES]))
def test_arbitrary_text(descriptor, op):
    assert_read_or_refused(descriptor, op)


def test_a_cycle_of_batch_files_is_refused(tmp_path):
    (tmp_path / "a").write_text("--eltwise 2x3\n--batch=b")
    (tmp_path / "b").write_text("--batch=./a")
    with pytest.raises(InvalidProblem, match=r"b, line 1: .*cycle: a -> b -> a"):
        read(tmp_path / "a")


@pytest.mark.parametrize(("depth", "width", "message"), [(40, 1, "nest deeper"), (20, 2, "includes more than")])
def test_runaway_batch_files_are_refused(tmp_path, depth, width, message):
    for level in range(depth):
        (tmp_path / f"f{level}").write_text(f"--batch=f{level + 1}\n" * width)
    (tmp_path / f"f{depth}").write_text("--dt=f32")
    with pytest.raises(InvalidProblem, match=message):
        read(tmp_path / "f0")


@pytest.mark.parametrize(("values", "shapes"), [(1000, 1), (100, 1000)])
def test_a_runaway_cross_product_is_refused_before_any_problem_is_built(monkeypatch, values, shapes):
    monkeypatch.setattr(options, "build", None)
    numbers = ",".join(map(str, range(values)))
    with pytest.raises(InvalidProblem, match=r"cross product .* limit"):
        parse(f"--eltwise --alg=linear --alpha={numbers} --beta={numbers}\n" + "2x3\n" * shapes)


def test_a_pattern_that_would_backtrack_for_ever_matches_at_once():
    workload = parse(f'--eltwise --match=(a+)+b 2x3n"{"a" * 150}" 4x5n"aab"')
    assert [problem.shape for problem in workload] == [(4, 5)]


def test_skipped_lines_past_the_limit_are_counted_and_the_rest_is_still_read(monkeypatch):
    monkeypatch.setattr(collector, "MAX_LISTED_SKIPS", 10)
    monkeypatch.setattr(verbose, "MAX_DISTINCT_LINES", 150)
    kinds = (RELU.replace("relu", "mish"), f"{V3}shuffle,ref,undef,,,axis:1")
    lines = [f"{kind},2x{size},0.5" for kind in kinds for size in range(1, 501)]
    workload = parse("\n".join([*lines, f"{RELU},2x3,1"]))
    assert (len(workload), len(workload.skipped)) == (1, 11)
    assert (workload.skipped[-1].line, workload.skipped[-1].count) == (11, 990)
    with pytest.raises(InvalidProblem, match=r"line 151: .*limit of 150 distinct lines"):
        parse("\n".join(f"{RELU},2x{size},1" for size in range(1, 200)))


def test_unsupported_commands_do_not_count_toward_the_limit_once_unlisted(monkeypatch):
    monkeypatch.setattr(collector, "MAX_LISTED_SKIPS", 10)
    monkeypatch.setattr(decodings, "MAX_DISTINCT_CALLS", 20)
    workload = parse("".join(f"MIOpenDriver bnorm -n {n}\n" for n in range(100)) + "MIOpenDriver conv -F 1")
    assert (len(workload), workload.skipped[-1].count) == (1, 90)
    with pytest.raises(InvalidProblem, match="limit of 20 distinct commands"):
        parse("".join(f"MIOpenDriver conv -n {n}\n" for n in range(1, 100)))


class Repeated(io.RawIOBase):
    """A long stream that takes no memory."""

    def __init__(self, pieces):
        self._pieces, self._left = iter(pieces), b""

    def readable(self):
        return True

    def readinto(self, buffer):
        self._left = self._left or next(self._pieces, b"")
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size


def test_a_huge_line_is_listed_and_takes_no_memory(monkeypatch):
    monkeypatch.setattr(text, "MAX_TYPED_CHARACTERS", 2**20)
    record = f"{RELU},2x3,1\n".encode()
    tracemalloc.start()
    try:
        workload = read_stream(io.BufferedReader(Repeated([record, *[b"=" * 2**16] * 2**10, record, record])), "log")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2**24
    assert list(workload.counts.values()) == [3]
    assert [(entry.line, entry.count) for entry in workload.skipped] == [(2, 1)]


def test_lines_are_whole_and_numbered_across_chunks(monkeypatch):
    monkeypatch.setattr(text, "_CHUNK", 97)
    workload = parse(f"{RELU},2x3,1\nother output\n" * 50 + f"{RELU},2x0,1")
    assert (list(workload.counts.values()), workload.skipped[0].line) == ([50], 101)
