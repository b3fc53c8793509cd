"""Settings that every test shares, and the fixtures that start servers."""

import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# libgomp reads this when it loads. Spinning threads would starve the servers and workers that tests start.
os.environ["OMP_WAIT_POLICY"] = "passive"
# A shell's background job ignores Ctrl-C, and so would every command that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = ["tests.fleet.fixtures"]

settings.register_profile(
    "tunery", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("tunery")

_OF_THE_USER = ("TUNERY_SERVER", "TUNERY_TOKEN", "TUNERY_CA_FILE", "TUNERY_BUNDLE", "TUNERY_DB", "TUNERY_BROKER")


def _isolate(monkeypatch, directory):
    for name in _OF_THE_USER:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TUNERY_HOME", str(directory / "home"))
    monkeypatch.setenv("TUNERY_LOCK_DIR", str(directory / "locks"))
    monkeypatch.setenv("TUNERY_BASELINE", "off")


@pytest.fixture(scope="session", autouse=True)
def _private_session(tmp_path_factory):
    """For fixtures that outlive a test."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        _isolate(monkeypatch, tmp_path_factory.mktemp("session"))
        yield


@pytest.fixture(autouse=True)
def tunery_home(tmp_path_factory, monkeypatch):
    """Each test has a store, a cache and a device lock of its own."""
    directory = tmp_path_factory.mktemp("user")
    _isolate(monkeypatch, directory)
    return directory / "home"


@pytest.fixture(scope="session")
def shared():
    """The folder of sample inputs beside the checkout."""
    path = Path(__file__).resolve().parents[2] / "shared"
    if not path.is_dir():
        pytest.skip("../shared is absent")
    return path
