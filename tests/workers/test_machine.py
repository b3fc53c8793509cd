"""The device lock, the choice of cores and the count of free memory."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tunery.native.plugins import load_plugins
from tunery.primitives.errors import Error
from tunery.workers.cores import parse_cores
from tunery.workers.devices.memory import free_host_bytes
from tunery.workers.devices.registry import open_device
from tunery.workers.lock import device_lock


def give_up_after(count):
    """Raises IndexError."""
    return list(range(count)).pop


def test_overlapping_cores_wait_and_others_do_not():
    with device_lock(["cpu1", "cpu2"], give_up_after(2)):
        with pytest.raises(IndexError), device_lock(["cpu0", "cpu1"], give_up_after(3)):
            pass
        with device_lock(["cpu0", "cpu3"], give_up_after(2)):  # giving up has freed cpu0
            pass
    with device_lock(["cpu1"], give_up_after(1)):
        pass


def test_an_unusable_lock_directory_is_named(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TUNERY_LOCK_DIR", str(tmp_path / "file" / "locks"))
    with pytest.raises(Error, match="TUNERY_LOCK_DIR"), device_lock(["cpu0"], give_up_after(5)):
        pass


def test_core_lists(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    assert parse_cores("0-3, 8 ,10 - 11,2") == {0, 1, 2, 3, 8, 10, 11}
    for text in ("", "3-1", "1,,2", "-1", "one", "1-2-3"):
        with pytest.raises(Error, match="such as 0-3,8"):
            parse_cores(text)
    with pytest.raises(Error, match="core 16 is not among"):
        parse_cores("8-99999")


@given(st.text("0123456789-, x", max_size=12))
def test_any_core_list_gives_usable_cores_or_an_error(text):
    try:
        cores = parse_cores(text)
    except Error:
        return
    assert cores and cores <= os.sched_getaffinity(0)


@pytest.mark.parametrize(
    ("files", "free"),
    [
        ({}, 8 << 20),
        ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/b/memory.max": "max"}, 8 << 20),
        (
            {
                "proc/self/cgroup": "0::/a/b",
                "sys/fs/cgroup/a/memory.max": "5000",
                "sys/fs/cgroup/a/memory.stat": "anon 1000\nfile 3000\nanon_thp 7",
            },
            4000,
        ),
        (
            {
                "proc/self/cgroup": "4:memory:/seen/from/the/host\n0::/",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": "5000",
                "sys/fs/cgroup/memory/memory.stat": "rss 1\ntotal_rss 2000",
            },
            3000,
        ),
    ],
)
def test_free_memory_respects_a_container(tmp_path, files, free):
    for name, text in {"proc/meminfo": "MemFree: 1 kB\nMemAvailable:  8192 kB", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert free_host_bytes(tmp_path) == free


@pytest.mark.parametrize("name", ["tpu", "cpu:1", ""])
def test_an_unknown_device_is_an_error(name):
    with pytest.raises(Error, match="there is no device"):
        open_device(name)


def test_a_missing_plugin_is_named(monkeypatch):
    monkeypatch.setenv("TUNERY_PLUGINS", "json, no_such_plugin")
    with pytest.raises(Error, match="cannot import 'no_such_plugin'"):
        load_plugins()
