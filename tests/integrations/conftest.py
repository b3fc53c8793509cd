"""Fixtures of the backend's tests. Each imports PyTorch only when a test asks for it."""

import pytest

import tunery


@pytest.fixture
def fresh_compiler():
    torch = pytest.importorskip("torch")
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture(scope="session")
def untuned(tmp_path_factory):
    """Options under which every layer gets its default kernel, and no server starts."""
    path = tmp_path_factory.mktemp("bundle") / "empty.json"
    tunery.write_bundle([], path)
    with pytest.warns(tunery.ServiceWarning, match="no answers"):
        return {"client": tunery.Client(bundle=path, threads=2)}


@pytest.fixture
def ran(monkeypatch):
    """The problems of each native call that is made."""
    from tunery.integrations.pytorch.regions import NativeCall

    calls, original = [], NativeCall.__call__

    def spy(self, *inputs, **keywords):
        calls.append(self.problems)
        return original(self, *inputs, **keywords)

    monkeypatch.setattr(NativeCall, "__call__", spy)
    return calls


@pytest.fixture
def compile(untuned):
    torch = pytest.importorskip("torch")
    return lambda model, **options: torch.compile(model, backend="tunery", options=untuned | options)


@pytest.fixture
def native(monkeypatch):
    """The ops of each region that an ONNX session runs. Models that are too small to gain run natively too."""
    pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    from tunery.integrations.onnx import pipeline, steps

    calls, original = [], steps.Native.at

    def spy(self, values, programs):
        act = original(self, values, programs)
        return lambda run: (calls.append([layer.form.at(values).op for layer in self.region.layers]), act(run))

    monkeypatch.setattr(steps.Native, "at", spy)
    monkeypatch.setattr(pipeline.Pipeline, "pays", lambda self, values: True)
    return calls


@pytest.fixture
def sessions(untuned, native):
    """Ours and ONNX Runtime's, of one model."""
    from tests.integrations.onnx_models import reference

    return lambda proto: (tunery.InferenceSession(proto.SerializeToString(), **untuned), reference(proto))
