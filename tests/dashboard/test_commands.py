"""The commands that pages offer, for each way of reaching a store."""

import shlex
import subprocess
from dataclasses import replace

import pytest

import tunery
from tests.dashboard.pages import data, shell_environment
from tests.dashboard.staged import UNTUNED
from tests.proto.samples import PROBLEMS, TARGET, matmul
from tests.server import peers
from tunery.native.machine import local_target
from tunery.native.registry import toolchain
from tunery.primitives.target import Hardware, Target
from tunery.server import Settings
from tunery.server.dashboard.commands import Store, can_be_given

GPU = Target(Hardware("cuda", "Test GPU 8 SMs", "sm_90", 1, 1, 0), 1)


def test_the_command_for_an_embedded_store_makes_its_misses_exact(start_server, tmp_path):
    """The store is not where the shell would look, and the target is not what this machine would choose."""
    server = start_server(db=tmp_path / "other home" / "tunery.db", listen=None, dashboard="127.0.0.1:0")
    user, here = peers.User(server.address), {"target": local_target(1, max_isa="portable"), "toolchain": toolchain()}
    assert user.lookup(matmul(), **here) == []
    (group,) = data(f"{server.dashboard_url}/misses")["targets"]
    subprocess.run(f"{group['command']} --seconds 0.05", shell=True, env=shell_environment(), check=True)
    assert [match for match, _ in user.lookup(matmul(), **here)] == ["exact"]
    assert data(f"{server.dashboard_url}/misses")["targets"] == []


def test_a_missed_problem_and_stale_winners_come_with_their_commands(plain_page, staged):
    aimed = f"--server {staged.address} --hardware {TARGET.hardware.name} --threads 2"
    plain_page.goto(f"{staged.url}/")
    assert f"tunery retune --stale {aimed}" in plain_page.locator("#stale").inner_text()
    plain_page.locator("#misses tbody a").click()
    assert plain_page.locator(".missed code").all_text_contents() == [
        f"tunery tune {aimed} --name misses \\\n  '{UNTUNED}'"
    ]


@pytest.mark.parametrize(
    ("settings", "address", "target", "start"),
    [
        (
            {"listen": "0.0.0.0:1", "tls_cert": "c"},
            "0.0.0.0:1",
            TARGET,
            "tunery tune --server grpcs://fleet.example:1 ",
        ),
        ({"listen": "[::1]:0"}, "[::1]:7", TARGET, "tunery tune --server '[::1]:7' "),
        ({"listen": None}, "unix:/private", TARGET, 'tunery tune --server "${TUNERY_SERVER:?}" --hardware '),
    ],
)
def test_a_command_names_the_server_as_its_reader_can_reach_it(settings, address, target, start):
    store = Store.of(Settings(db="postgresql://user:secret@host/tunery.db", **settings), address)
    assert store.seen_from("fleet.example").tune([matmul()], target, "misses").startswith(start)


def test_a_workers_command_fits_its_device_and_keeps_its_names_as_words():
    store, odd = Store("host:1"), replace(TARGET, hardware=replace(TARGET.hardware, isa="a'; b $(c)"))
    assert store.worker(GPU) == "tunery worker --server host:1 --device cuda:0"
    assert shlex.split(store.worker(odd))[:2] == ["TUNERY_MAX_ISA=a'; b $(c)", "tunery"]


def test_only_what_a_descriptor_brings_back_goes_into_a_command():
    assert all(map(can_be_given, PROBLEMS))
    assert not can_be_given(tunery.parse("--matmul 300000x300000:300000x8")[0])
