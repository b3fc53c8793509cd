"""A problem with no tensors, FLOP count or descriptor, as a user's own kernel is."""

from dataclasses import dataclass

from tests.dashboard.pages import data, fetch
from tests.proto.samples import NEW_TOOLCHAIN
from tests.server import peers
from tunery.primitives.eltwise import Softmax
from tunery.primitives.registry import PROBLEM_TYPES


@dataclass(frozen=True, kw_only=True)
class Sort(Softmax):
    """It travels in a softmax's message."""

    def _inputs(self):
        return {}

    _outputs = _inputs

    def __str__(self):
        return f"sort(<{self.shape[-1]} values>)"


def test_every_page_shows_it_and_none_offers_a_command_for_it(start_server, monkeypatch):
    monkeypatch.setitem(PROBLEM_TYPES, "softmax", Sort)
    server = start_server(dashboard="127.0.0.1:0", lease_seconds=3600)
    tuned, missed = Sort(shape=(1, 8), axis=1), Sort(shape=(1, 64), axis=1)
    user, worker, url = peers.User(server.address), peers.Worker(server.address), server.dashboard_url
    user.tune(tuned, missed, name="sorting")
    worker.finish(worker.claim(200))
    user.lookup(missed)
    user.store(peers.result(tuned, toolchain=NEW_TOOLCHAIN))

    problems = [f"/problems/{problem.key}" for problem in (tuned, missed)]
    listings = ["/", "/results?text=sort(", "/misses", "/jobs/1", "/workloads", "/workloads/1"]
    for path in (*problems, *listings, "/compare?old=aaaa-gcc-12&new=bbbb-gcc-12"):
        response = fetch(url + path)
        assert (response.status, "sort(&lt;" in response.text, "--name" in response.text) == (200, True, False), path
    assert "sort(<8 values>)" in fetch(f"{url}/results.csv").text
    assert "at most 100%" in fetch(f"{url}/workloads").text
    assert data(f"{url}/workloads/1")["shown"]["unestimated"] == 1
