"""Times lookups on one server process, beside a bare gRPC server that reads one row by its primary key.

    python -m benchmarks.lookups DIRECTORY [--postgresql] [--winners N] [--fill-only]

DIRECTORY keeps the databases for the next run: one with N winners and 20 N trials, and one with a tenth of that.
Calls to the three servers take turns in random order, each for another key, and a figure is the median.
"""

import argparse
import collections
import contextlib
import functools
import itertools
import multiprocessing
import random
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path

import grpc
from sqlalchemy import bindparam, select

import tunery
from benchmarks import filled_store
from tests.fleet import commands
from tests.fleet.services import PostgreSQL
from tests.server.peers import lookup_request
from tunery.native.machine import local_target
from tunery.native.registry import toolchain
from tunery.primitives.problem import Problem
from tunery.proto.tuning_pb2 import MATCH_EXACT, MATCH_NEAREST, LookupRequest
from tunery.store.database import Database
from tunery.store.tables import results

ROUNDS, WARM_UP = 600, 100
BATCH, BATCHES = 1000, 10


def serve_bare(db: str, parent: Connection) -> None:
    database, by_id = Database(db), select(results.c.message).where(results.c.id == bindparam("id"))

    def read(request: bytes, _: object) -> bytes:
        with database.read() as connection:
            return bytes(connection.execute(by_id, {"id": int(request)}).scalar_one())

    server = grpc.server(ThreadPoolExecutor(4))
    methods = {"Read": grpc.unary_unary_rpc_method_handler(read)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Bare", methods)])
    parent.send(server.add_insecure_port("127.0.0.1:0"))
    server.start()
    with contextlib.suppress(EOFError):
        parent.recv()


def start_bare(stack: contextlib.ExitStack, db: str) -> Callable[[bytes], bytes]:
    spawning = multiprocessing.get_context("spawn")
    ours, theirs = spawning.Pipe()
    process = spawning.Process(target=serve_bare, args=(db, theirs))
    process.start()
    stack.callback(process.join)
    stack.callback(ours.close)
    return stack.enter_context(grpc.insecure_channel(f"127.0.0.1:{ours.recv()}")).unary_unary("/Bare/Read")


def request_for(*problems: Problem) -> LookupRequest:
    return lookup_request(*problems, target=local_target(), toolchain=toolchain())


def measure(stack: contextlib.ExitStack, directory: Path, dbs: dict[int, str]) -> dict[str, float]:
    """Median seconds for each kind of call."""
    tenth, full = sorted(dbs)
    servers = {
        count: stack.enter_context(commands.serve(directory, f"server{count}", "--no-worker", TUNERY_DB=db))
        for count, db in dbs.items()
    }
    users = {count: commands.user_of(server) for count, server in servers.items()}
    bare, rng = start_bare(stack, dbs[full]), random.Random(1)
    # Problems are drawn at random, so those that both databases have are spread all over the larger one's indexes.
    stored = list(itertools.islice(filled_store.problems(0), tenth))
    seconds, matches = collections.defaultdict(list), collections.defaultdict(collections.Counter)

    def call(kind: str, count: int, request: LookupRequest) -> None:
        start = time.perf_counter()
        answers = users[count].Lookup(request).answers
        seconds[kind].append(time.perf_counter() - start)
        matches[kind].update(answer.candidates[0].match if answer.candidates else None for answer in answers)

    def call_bare(row: bytes) -> None:
        start = time.perf_counter()
        bare(row)
        seconds["bare"].append(time.perf_counter() - start)

    # Misses come after the hits, since storing them keeps a server's background thread busy.
    for kind, problems in (("exact", iter(lambda: rng.choice(stored), None)), ("nearest", filled_store.problems(1))):
        for request in [request_for(next(problems)) for _ in range(WARM_UP + ROUNDS)]:
            turns = [
                functools.partial(call_bare, str(rng.randint(1, full)).encode()),
                functools.partial(call, kind, full, request),
                functools.partial(call, f"{kind}, a tenth", tenth, request),
            ]
            for turn in rng.sample(turns, len(turns)):
                turn()
        seconds[f"{kind}, bare"] = seconds.pop("bare")
    medians = {kind: statistics.median(samples[WARM_UP:]) for kind, samples in seconds.items()}
    for _ in range(BATCHES):
        call("batch", full, request_for(*rng.sample(stored, min(BATCH, tenth))))
    for kind, counts in matches.items():
        expected = MATCH_NEAREST if kind.startswith("nearest") else MATCH_EXACT
        assert counts[expected] == counts.total(), f"not every {kind} lookup was one: {counts}"
    with tunery.Client(servers[full].address, tune_misses=False) as client:
        client.lookup(problem := stored[0])
        cached = statistics.median(timeit.repeat(lambda: client.lookup(problem), number=10_000, repeat=9)) / 10_000
    return medians | {"batch": statistics.median(seconds["batch"]) / min(BATCH, tenth), "cached": cached}


def report(seconds: dict[str, float]) -> bool:
    met = []
    for kind, most in (("exact", 1.5), ("nearest", 5.0)):
        bare = seconds[f"{kind}, bare"]
        over_bare, over_tenth = seconds[kind] / bare, seconds[kind] / seconds[f"{kind}, a tenth"]
        print(
            f"{kind:18} {seconds[kind] * 1e3:8.2f} ms, {over_bare:.2f} x the bare {bare * 1e3:.2f} ms (bar {most}), ",
            end="",
        )
        print(f"{over_tenth:.2f} x its time with a tenth of the data (bar 1.3)")
        met += [over_bare <= most, 1 / 1.3 <= over_tenth <= 1.3]
    print(f"batches of {BATCH}    {1 / seconds['batch']:8.0f} keys/s (bar 20000)")
    print(f"cached in a client {seconds['cached'] * 1e6:8.2f} us (bar 5)")
    return all(met) and seconds["batch"] <= 1 / 20_000 and seconds["cached"] < 5e-6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--postgresql", action="store_true")
    parser.add_argument("--winners", type=int, default=100_000)
    parser.add_argument("--fill-only", action="store_true")
    arguments = parser.parse_args()
    directory = arguments.directory.resolve()
    with contextlib.ExitStack() as stack:
        dbs = {count: str(directory / f"{count}.db") for count in (arguments.winners // 10, arguments.winners)}
        for count in dbs:
            if arguments.postgresql:
                dbs[count] = stack.enter_context(PostgreSQL(kept_in=directory / f"postgresql{count}")).url()
            filled_store.fill(dbs[count], count, local_target(), toolchain())
        return 0 if arguments.fill_only or report(measure(stack, directory, dbs)) else 1


if __name__ == "__main__":
    sys.exit(main())
