"""The full fault run, of which the tests have a short one. It needs PostgreSQL and RabbitMQ, and ends by itself.

python -m benchmarks.faults [--seed N] [--faults N] [--tasks N] [--workers N]
"""

import argparse
import dataclasses
import tempfile
import time
from pathlib import Path

from tests.fleet.faults import FaultRun
from tests.fleet.services import PostgreSQL, RabbitMQ


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"seed": 1, "faults": 50, "tasks": 200, "workers": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    directory, started = Path(tempfile.mkdtemp(prefix="tunery-faults-")), time.monotonic()
    print(f"logs are in {directory}", flush=True)
    with (
        PostgreSQL(durable=True) as postgresql,
        RabbitMQ() as rabbitmq,
        FaultRun(directory, postgresql, rabbitmq, arguments.seed, arguments.workers) as run,
    ):
        run.run(arguments.faults, arguments.tasks)
        report = run.check(run.poison())
    for field in dataclasses.fields(report):
        print(f"{field.name.replace('_', ' ')}: {getattr(report, field.name)}")
    print(f"nothing was lost in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
