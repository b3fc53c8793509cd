"""A session behaves as ONNX Runtime's does."""

import json
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tunery
from tests.integrations.onnx_models import assert_agrees, floats, model, node, onnx, onnxruntime, reference
from tunery.cli.main import run


@pytest.fixture
def layers():
    """Two regions, with ONNX Runtime before them, and with its threads between them."""
    nodes = [
        node("Gather", "table ids", "a"),
        node("MatMul", "a w", "b"),
        node("Relu", "b", "hidden"),
        node("Einsum", "hidden hidden", "c", equation="bij,bij->bij"),
        node("MatMul", "c v", "y"),
    ]
    return model(nodes, {"ids": ("i8", ["batch", "length"])}, "y hidden", table=(50, 16), w=(16, 32), v=(32, 24))


@pytest.fixture
def path(layers, tmp_path):
    (tmp_path / "folder").mkdir()
    onnx.save(layers, tmp_path / "folder/model.onnx")
    return tmp_path / "folder/model.onnx"


@pytest.fixture
def external(path):
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights", size_threshold=0)
    return path


def ids(*shape):
    return np.arange(np.prod(shape)).reshape(shape) % 50


def test_any_size_runs_in_the_same_regions(layers, sessions, native):
    ours, theirs = sessions(layers)
    for shape in [(1, 1), (3, 7), (1, 200), (3, 7)]:
        assert_agrees(ours, theirs, ids=ids(*shape))
    assert native == [["ip"]] * 8
    assert ours._compiled._whole is None
    assert_agrees(ours, theirs, ids=ids(0, 4))


def test_it_describes_and_takes_what_onnx_runtime_does(layers, sessions, native):
    ours, theirs = sessions(layers)
    for method in ("get_inputs", "get_outputs"):
        assert list(map(str, getattr(ours, method)())) == list(map(str, getattr(theirs, method)()))
    assert (ours.get_providers(), ours.get_modelmeta().graph_name) == (theirs.get_providers(), "graph")
    for given in ([[1, 2]], ids(4, 6).T[::2], onnxruntime.OrtValue.ortvalue_from_numpy(ids(2, 2))):
        assert_agrees(ours, theirs, ids=given)
    assert len(native) == 6
    assert [each.shape for each in ours.run(["hidden"], {"ids": ids(1, 2)})] == [(1, 2, 32)]
    assert ours.io_binding()


@pytest.mark.parametrize(
    ("names", "feed"),
    [
        (None, {}),
        (None, {"ids": ids(1, 2).astype("i4")}),
        (None, {"ids": ids(2)}),
        (None, {"ids": ids(1, 2), "other": ids(1)}),
        (None, {"ids": ids(1, 2) + 99}),
        (["other"], {"ids": ids(1, 2)}),
    ],
)
def test_a_mistake_gets_onnx_runtimes_error_without_loading_the_model_again(names, feed, layers, sessions):
    ours, theirs = sessions(layers)
    with pytest.raises(Exception) as expected:
        theirs.run(names, feed)
    with pytest.raises(expected.type) as raised:
        ours.run(names, feed)
    assert str(raised.value) == str(expected.value)
    assert ours._compiled._whole is None


def test_outputs_share_no_memory(sessions):
    nodes = [node("MatMul", "x w", "y"), node("Identity", "y", "same"), node("Identity", "x", "copy")]
    ours, theirs = sessions(model(nodes, {"x": [2, 8]}, "y same copy w", w=(8, 8)))
    x = floats(2, 8)
    for array in (arrays := ours.run(None, {"x": x})):
        assert sum(np.shares_memory(array, other) for other in (x, *arrays)) == 1
        array[...] = 0
    assert_agrees(ours, theirs, x=x)


def test_a_weight_that_is_also_an_input_can_be_replaced(sessions, native):
    ours, theirs = sessions(model([node("MatMul", "x w", "y")], {"x": [2, 32], "w": [32, 32]}, w=(32, 32)))
    assert [each.name for each in ours.get_inputs()] == ["x"]
    assert_agrees(ours, theirs, x=floats(2, 32))
    assert_agrees(ours, theirs, x=floats(2, 32), w=floats(32, 32))
    assert len(native) == 1


@pytest.mark.parametrize("method", ["add_initializer", "add_external_initializers", "unrelated"])
def test_weights_that_the_options_replace(method, external, untuned, native):
    settings, value = onnxruntime.SessionOptions(), onnxruntime.OrtValue.ortvalue_from_numpy(floats(16, 32))
    if method == "add_external_initializers":
        settings.add_external_initializers(["w"], [value])
    else:
        settings.add_initializer("other" if method == "unrelated" else "w", value)
    theirs = onnxruntime.InferenceSession(external, settings)
    assert_agrees(tunery.InferenceSession(external, settings, **untuned), theirs, ids=ids(2, 3))
    assert bool(native) == (method == "unrelated")


def test_entries_of_the_options_carry_over(path, untuned, native):
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.x64quantprecision", "1")
    whole = tunery.InferenceSession(path, settings, **untuned)._compiled.whole()
    assert whole.get_session_options().get_session_config_entry("session.x64quantprecision") == "1"


def test_setting_providers(layers, sessions, native, monkeypatch):
    ours, theirs = sessions(layers)
    ours.set_providers(["CPUExecutionProvider"])
    assert_agrees(ours, theirs, ids=ids(2, 3))
    monkeypatch.setattr("tunery.integrations.onnx.session._RUN_ON_THE_CPU", ())  # as if it were another device's
    for _ in range(2):
        ours.set_providers(["CPUExecutionProvider"])
        assert_agrees(ours, theirs, ids=ids(2, 3))
    assert len(native) == 2


def test_operators_in_any_order(layers, sessions, native):
    layers.graph.node.reverse()
    assert_agrees(*sessions(layers), ids=ids(2, 3))
    assert native == [["ip"]] * 2


def test_a_model_with_little_to_gain_is_left_to_onnx_runtime(untuned):
    def is_ours(width):
        proto = model([node("MatMul", "x w", "y")], {"x": [64, width]}, w=(width, width))
        session = tunery.InferenceSession(proto.SerializeToString(), **untuned)
        assert_agrees(session, reference(proto), x=floats(64, width))
        return session._compiled is not None

    assert (is_ours(8), is_ours(512)) == (False, True)


@pytest.mark.parametrize(("columns", "is_ours"), [(8, True), (512, False)])
def test_most_weights_behind_a_size_that_depends_on_data(columns, is_ours, untuned):
    nodes = [node("MatMul", "x w", "a"), node("Compress", "a keep", "b", axis=0), node("MatMul", "b v", "y")]
    proto = model(nodes, {"x": [256, 512], "keep": ("?", [256])}, w=(512, 512), v=(512, columns))
    session = tunery.InferenceSession(proto.SerializeToString(), **untuned)
    assert_agrees(session, reference(proto), x=floats(256, 512), keep=floats(256) > 0)
    assert (session._compiled is not None) == is_ours


def test_an_error_gets_past_the_resting_threads(sessions):
    nodes = [node("MatMul", "x w", "a"), node("Gather", "a ids", "b"), node("Einsum", "b", "y", equation="ij->j")]
    ours, theirs = sessions(model(nodes, {"x": [4, 8], "ids": ("i8", [1])}, w=(8, 8)))
    with pytest.raises(Exception, match="out of data bounds"):
        ours.run(None, {"x": floats(4, 8), "ids": np.array([9])})
    assert_agrees(ours, theirs, x=floats(4, 8), ids=np.array([3]))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forked_workers(layers, sessions):
    ours, theirs = sessions(layers)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda length: assert_agrees(ours, theirs, ids=ids(2, 1 + length % 9)), range(40)))
    expected = theirs.run(None, {"ids": ids(3, 30)})[0]

    def work():
        np.testing.assert_allclose(ours.run(None, {"ids": ids(3, 30)})[0], expected, atol=1e-5)

    worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    worker.start()
    worker.join(120)
    assert worker.exitcode == 0


def test_external_weights_also_behind_links_as_in_a_hub_cache(layers, external, tmp_path, untuned, native):
    for name in ("model.onnx", "weights"):
        (tmp_path / name).symlink_to(external.parent / name)
    for path in (external, tmp_path / "model.onnx"):
        assert_agrees(tunery.InferenceSession(path, **untuned), reference(layers), ids=ids(2, 3))
    assert len(native) == 4


@pytest.mark.parametrize("location", ["../outside", "link", "{}/outside"])
def test_external_weights_outside_the_folder_are_refused(location, external, tmp_path, untuned):
    (external.parent / "weights").rename(tmp_path / "outside")
    (external.parent / "link").symlink_to(tmp_path / "outside")
    proto = onnx.load(external, load_external_data=False)
    for tensor in proto.graph.initializer:
        tensor.external_data[0].value = location.format(tmp_path)
    external.write_bytes(proto.SerializeToString())
    with pytest.raises(tunery.InvalidProblem, match="outside the model's folder"):
        tunery.InferenceSession(external, **untuned)
    with pytest.raises(tunery.InvalidProblem, match="outside the model's folder"):
        tunery.report(external, {"ids": ids(1, 2)}, options=untuned)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.onnx", slice(90), "cut short"),
        ("model.onnx", b"", "no operators"),
        ("model.onnx", b"version https://git-lfs.example/spec", "Git LFS"),
        ("model.onnx", None, "No such file"),
        ("weights", slice(4000), "past the end of weights"),
        ("weights", None, "weights: No such file"),
    ],
)
def test_a_damaged_file_is_named(name, content, cause, external, untuned):
    file = external.parent / name
    whole = file.read_bytes()
    file.unlink()
    if content is not None:
        file.write_bytes(whole[content] if isinstance(content, slice) else content)
    with pytest.raises(tunery.InvalidProblem, match=cause):
        tunery.InferenceSession(external, **untuned)


def test_an_unknown_operator_is_named(untuned, native):
    proto = model([node("MatMul", "x w", "a"), node("Mystery", "a", "y")], {"x": [2, 8]}, w=(8, 8))
    with pytest.raises(Exception, match="Mystery"):
        tunery.InferenceSession(proto.SerializeToString(), **untuned)


def test_a_session_never_mixes_in_the_weights_of_a_later_file(layers, path, untuned, native):
    overwritten = tunery.InferenceSession(path, **untuned)
    path.write_bytes(b"")
    assert_agrees(overwritten, reference(layers), ids=ids(2, 3))
    with pytest.raises(tunery.Error, match="was overwritten"):
        overwritten.run(None, {"ids": ids(0, 3)})
    onnx.save(layers, path)
    deleted = tunery.InferenceSession(path, **untuned)
    path.unlink()
    assert_agrees(deleted, reference(layers), ids=ids(0, 3))


def test_reading_a_model_gives_what_its_session_asks_for(path, untuned, native):
    asked = set(tunery.InferenceSession(path, **untuned)._compiled.usual.tuned.answers)
    assert len(asked) == 6
    for dimensions in ({}, {"batch": 1}, {"batch": 1, "length": (4, 99)}):
        assert set(tunery.read(path, dimensions=dimensions)) == asked


def test_a_range_covers_the_sizes_of_a_first_call(tmp_path, untuned, native, capsys):
    path = tmp_path / "conv.onnx"
    onnx.save(model([node("Conv", "x w", "y")], {"x": ["batch", 3, 8, 8]}, w=(4, 3, 3, 3)), path)
    workload = tunery.read(path, dimensions={"batch": (1, 6)})
    assert [problem.batch for problem in workload] == [1, 2, 4, 6]
    session = tunery.InferenceSession(path, **untuned)
    session.run(None, {"x": floats(4, 3, 8, 8)})
    assert list(session._compiled.usual.tuned.answers) == [workload[2]]
    assert run(["describe", str(path), "--dim", "batch=6..1"]) == 1
    assert "greatest size of batch" in capsys.readouterr().err


def test_a_session_tunes_what_it_misses(tmp_path, native):
    proto = model([node("MatMul", "x w", "y")], {"x": [4, 32]}, w=(32, 32))
    with tunery.Client(threads=1) as client:
        session = tunery.InferenceSession(proto.SerializeToString(), client=client, seconds=0.1, progress=False)
    assert [answer.match for answer in session._compiled.usual.tuned.answers.values()] == ["exact"]
    assert_agrees(session, reference(proto), x=floats(4, 32))


@pytest.mark.filterwarnings("ignore::tunery.ServiceWarning")
def test_reports(path, untuned, native, capsys):
    report = tunery.report(path, {"ids": ids(2, 5)}, options=untuned, runs=2)
    assert report.error < 1e-5
    assert str(report).startswith("ONNX Runtime")
    assert sorted(row.op for row in report.layers if row.op != "layout") == ["Einsum", "Gather", "ip", "ip"]
    command = ["report", str(path), "--bundle", str(untuned["client"].bundle), "--runs", "1", "--json"]
    assert run(command) == 1
    assert "--dim length=SIZE" in capsys.readouterr().err
    assert run([*command, "--dim", "length=5"]) == 0
    assert json.loads(capsys.readouterr().out)["error"] < 1e-5


def test_pytorch_is_not_loaded(tmp_path, untuned):
    onnx.save(model([node("MatMul", "x w", "y")], {"x": ["n", 512]}, w=(512, 512)), tmp_path / "wide.onnx")
    program = f"""
import sys, numpy, tunery
session = tunery.InferenceSession("wide.onnx", client=tunery.Client(bundle={str(untuned["client"].bundle)!r}))
session.run(None, {{"x": numpy.ones((64, 512), "f4")}})
assert session._compiled.usual.tuned and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
