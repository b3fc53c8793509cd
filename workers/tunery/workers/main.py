"""Runs a worker in this process."""

import contextlib
import signal
from collections.abc import Callable
from pathlib import Path

import threadpoolctl

from tunery.native.machine import local_target, team_cpus
from tunery.native.plugins import load_plugins
from tunery.transport.channel import Endpoint
from tunery.workers.cores import parse_cores, pin_process
from tunery.workers.devices.registry import open_device
from tunery.workers.link import Link
from tunery.workers.loop import Engine, LongPoll, Offers, Worker


def run_worker(
    server: str,
    *,
    broker: str | None = None,
    threads: int | None = None,
    cores: str | None = None,
    device: str = "cpu",
    name: str | None = None,
    token: str | None = None,
    ca_file: Path | None = None,
    find_offers: Callable[[Endpoint, str], Offers] | None = None,
) -> None:
    """Tunes the server's tasks for up to `threads` threads until a signal comes. Call it on the main thread.

    SIGTERM lets the current task finish. SIGINT, or a second SIGTERM, reports the trials so far and gives it back.
    """
    if cores is not None:
        pin_process(parse_cores(cores))
    load_plugins()
    if device.strip().lower() == "cpu":
        threads = local_target(threads).threads
        pin_process(team_cpus(threads))
    opened = open_device(device, threads)
    with contextlib.ExitStack() as stack:
        # The search's BLAS threads would spin on the cores that are being timed.
        stack.enter_context(threadpoolctl.threadpool_limits(1, "blas"))
        endpoint = Endpoint(server, token, ca_file)
        link = stack.enter_context(contextlib.closing(Link(endpoint)))
        worker = Worker(opened, link, name, find_offers(endpoint, device.strip().lower()) if find_offers else None)

        def on_signal(number: int, _: object) -> None:
            worker.interrupted |= worker.draining or number == signal.SIGINT
            worker.draining = True

        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, on_signal))
        engine: Engine = LongPoll()
        if broker is not None:
            from tunery.workers.celery_app import celery_engine  # Celery is optional, and slow to import

            engine = stack.enter_context(celery_engine(broker, opened))
        worker.run(engine)
