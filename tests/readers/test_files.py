"""Files, streams, `--batch` and merging."""

import io

import pytest

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.readers import merge, parse, parse_alone, read, read_stream, registry


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_the_op_of_a_shapes_file_comes_from_the_caller_or_else_its_folder(tmp_path):
    shapes = write(tmp_path / "softmax" / "shapes", "2x3\n")
    assert read(shapes)[0].op == "softmax"
    assert read(shapes, op="eltwise")[0].op == "eltwise"
    assert parse(f"--batch={shapes}")[0].op == "softmax"
    with pytest.raises(InvalidProblem, match=r"shapes, line 1: .*pass --op"):
        read(write(tmp_path / "shapes", "2x3\n"))
    with pytest.raises(InvalidProblem, match="unknown op 'relu'"):
        read(shapes, op="relu")


def test_a_folder_called_sum_names_the_driver_only_of_shapes_that_it_could_have(tmp_path):
    assert read(write(tmp_path / "sum" / "keyed", "ic3oc4"))[0].op == "ip"
    with pytest.raises(Unsupported, match="--sum driver"):
        read(write(tmp_path / "sum" / "shapes", "2x3"))
    with pytest.raises(Unsupported, match="--sum driver"):
        parse("2x3", op="sum")


def test_text_from_someone_else_opens_no_file_and_asks_for_little(tmp_path):
    assert parse_alone("--eltwise 2x3") == parse("--eltwise 2x3")
    with pytest.raises(InvalidProblem, match="--batch cannot be used here"):
        parse_alone(f"--eltwise --batch={write(tmp_path / 'shapes', '2x3')}")
    with pytest.raises(InvalidProblem, match=r"limit of 100$"):
        parse_alone(f"--eltwise --alpha={','.join(map(str, range(101)))} 2x3")


def test_batch_files_nest_and_share_options_both_ways(tmp_path):
    write(tmp_path / "sets" / "shapes", "1x2\n--alg=mish\n5x6\n--alg=tanh\n")
    write(tmp_path / "sets" / "options", "--dt=bf16 --batch=shapes\n")
    workload = read(write(tmp_path / "test", "--eltwise --alg=exp\n--batch=sets/options\n3x4\n"))
    assert list(workload) == list(parse("--eltwise --dt=bf16 --alg=exp 1x2 --alg=tanh 3x4"))
    assert [(entry.source, entry.line) for entry in workload.skipped] == [(str(tmp_path / "sets" / "shapes"), 3)]


def test_commands_in_comments_are_not_read(tmp_path):
    comments = "# ./benchdnn --conv ic3oc4ih5kh1\n#1 --ip ic3oc4\n#4x5\n2x3\t# MIOpenDriver conv -F 1\n"
    shapes = write(tmp_path / "shapes", comments)
    assert read(shapes, op="eltwise") == parse(f"--eltwise --batch={shapes}") == parse("--eltwise 2x3")


def test_batch_files_are_found_beside_the_program(tmp_path):
    write(tmp_path / "inputs" / "ip" / "shapes", "ic3oc4\n")
    assert parse(f"{tmp_path}/benchdnn --ip --batch=shapes")[0].out_channels == 4


def test_an_error_in_a_batch_file_names_that_file(tmp_path):
    write(tmp_path / "inner", "\n--wrong=1\n")
    with pytest.raises(InvalidProblem, match=f"^{tmp_path}/inner, line 2: unknown option --wrong"):
        read(write(tmp_path / "outer", "--conv --batch=inner"))


@pytest.mark.parametrize("name", ["absent", ".", "/dev/zero", "a\0b", "x" * 5000])
def test_a_batch_that_is_no_file_is_an_error(name):
    with pytest.raises(InvalidProblem, match="--batch="):
        parse(f"--conv --batch={name}")


@pytest.mark.parametrize("name", ["absent", ".", "a\0b"])
def test_a_path_that_is_no_file_is_an_error(tmp_path, name):
    with pytest.raises(InvalidProblem, match="cannot read"):
        read(tmp_path / name)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_a_stream_is_read_whatever_its_line_ends_and_left_open(newline):
    stream = io.BytesIO(newline.join([b"\xef\xbb\xbf--eltwise # caf\xe9", b"2x3", b"--alg=mish 4x5"]))
    workload = read_stream(stream, "stdin")
    assert list(workload) == list(parse("--eltwise 2x3"))
    assert [(entry.source, entry.line) for entry in workload.skipped] == [("stdin", 3)]
    assert not stream.closed


def test_text_in_another_encoding_is_named_as_the_cause():
    with pytest.raises(InvalidProblem, match="log is not UTF-8 text"):
        read_stream(io.BytesIO("--eltwise 2x3".encode("utf-16")), "log")


def test_a_suffix_chooses_a_file_reader(tmp_path, monkeypatch):
    monkeypatch.setitem(registry.FILE_READERS, ".rev", lambda stream, source: parse(stream.read()[::-1].decode()))
    assert read(write(tmp_path / "model.REV", "4x3:3x2"))[0].src_shape == (2, 3)


def test_merge_adds_counts_and_times():
    line = "dnnl_verbose,exec,cpu,eltwise,jit,forward_inference,data_f32::blocked:ab:f0,,alg:eltwise_relu,2x3,1.5"
    typed = parse('--eltwise 4x5 2x3n"act*3" --alg=mish 2x3')
    merged = merge([typed, parse(line), parse(line)])
    other, relu = merged
    assert dict(merged.counts) == {other: 1, relu: 5}
    assert (merged.logged_milliseconds, merged.names, merged.assumed) == (
        {relu: 3},
        {relu: "act"},
        {relu: ("alpha 0",)},
    )
    assert merged.skipped == typed.skipped
