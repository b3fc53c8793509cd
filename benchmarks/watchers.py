"""What idle `WatchJob` streams cost a server, each on a job of its own, and how long a lookup takes beside them.

python -m benchmarks.watchers [--streams 0 500 4000] [--seconds 10]
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

from tests.fleet import commands
from tests.proto.samples import matmul
from tests.server.peers import result
from tunery.proto.tuning_pb2 import WatchJobRequest

SETTLING_SECONDS = 6
LOOKUPS = 20


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, nargs="+", default=[0, 500, 4000])
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as directory,
        commands.serve(Path(directory), "server", f"--db={directory}/db", "--no-worker") as server,
    ):
        user, streams = commands.user_of(server), []
        user.store(result(matmul(1)))
        for count in sorted(arguments.streams):
            for job in [user.tune(matmul(2 + index)) for index in range(len(streams), count)]:
                streams.append(user.WatchJob(WatchJobRequest(id=job.id)))
                next(streams[-1])
            time.sleep(SETTLING_SECONDS)
            before = cpu_seconds(server.process.pid)
            time.sleep(arguments.seconds)
            share = (cpu_seconds(server.process.pid) - before) / arguments.seconds
            times = []
            for _ in range(LOOKUPS):
                started = time.perf_counter()
                user.lookup(matmul(1))
                times.append(time.perf_counter() - started)
            assert not any(stream.done() for stream in streams)
            lookup = statistics.median(times) * 1e3
            print(f"{count} streams: {share:.1%} of a core, and a lookup takes {lookup:.1f} ms", flush=True)


if __name__ == "__main__":
    main()
