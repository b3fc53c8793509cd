"""How long the dashboard's pages take to arrive from a store with 100,000 winners and 2 million trials.

    python -m benchmarks.dashboard [--db URL]

A tenth of the problems also have a winner of a second build, and of a second hardware class. Ten workloads have 200
problems each, half of them untuned, and job 12 has 10,000.
"""

import argparse
import dataclasses
import itertools
import statistics
import tempfile
import time

from benchmarks import filled_store
from tests.dashboard.pages import data, fetch
from tests.proto.samples import NEW_TOOLCHAIN, OTHER_HARDWARE, TARGET, TOOLCHAIN
from tests.server import peers
from tunery.reports.comparison import build_name
from tunery.server import Server, Settings

OTHER = dataclasses.replace(TARGET, hardware=OTHER_HARDWARE)
RUNS = 5


def add_second_sides(server: Server, count: int) -> None:
    user, problems = peers.User(server.address), list(itertools.islice(filled_store.problems(0), count))
    for start, side in itertools.product(range(0, count, 5000), ({"target": OTHER}, {"toolchain": NEW_TOOLCHAIN})):
        some = enumerate(problems[start : start + 5000])
        user.store(*(peers.result(problem, 1, 8 + n % 5, at=2000, **side) for n, problem in some))
    peers.Worker(server.address, TARGET, NEW_TOOLCHAIN)  # which makes the first build stale
    user.tune(*problems[:1000], force=True)
    unknown = list(itertools.islice(filled_store.problems(1), 1000))
    user.Lookup(peers.lookup_request(*unknown))
    for number in range(10):
        part = slice(100 * number, 100 * number + 100)
        user.tune(*problems[1000:][part], *unknown[part], name=f"model {number}")
    user.tune(*problems[-9000:], *unknown, name="everything")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", help="a database to fill, or one that an earlier run filled")
    parser.add_argument("--winners", type=int, default=100_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        db = arguments.db or f"{directory}/tunery.db"
        filled_store.fill(db, arguments.winners, TARGET, TOOLCHAIN)
        with Server(Settings(db=db, dashboard="127.0.0.1:0")) as server:
            if not data(f"{server.dashboard_url}/jobs")["jobs"]:
                add_second_sides(server, arguments.winners // 10)
            time_pages(server.dashboard_url, arguments.winners)


def time_pages(url: str, winners: int) -> None:
    builds = f"/compare?old={build_name(TOOLCHAIN)}&new={build_name(NEW_TOOLCHAIN)}"
    paths = (
        *("/", "/results", "/results?sort=-gflops", "/results?stale=on", "/results?op=conv&text=ih56"),
        *("/results?text=nothing", f"/results?hardware={OTHER_HARDWARE.name}", f"/results?page={winners // 2}"),
        *(f"/problems/{next(filled_store.problems(0)).key}", "/jobs", "/jobs/1"),
        *(
            "/results?text=ic64ih56",
            "/results?threads=2",
            "/misses",
            "/workloads?page=12",
            "/workloads/2",
            "/workloads/12",
        ),
        *(builds, f"{builds}&job=1", f"/compare?old={TARGET.name}&new={OTHER.name}"),
    )
    print("median ms  most ms  page")
    for path in paths:
        taken = []
        for _ in range(RUNS):
            start = time.perf_counter()
            response = fetch(url + path)
            taken.append(1e3 * (time.perf_counter() - start))
            assert response.status == 200, response.text
        print(f"{statistics.median(taken):9.0f} {max(taken):8.0f}  {path}", flush=True)


if __name__ == "__main__":
    main()
