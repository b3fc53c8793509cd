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
