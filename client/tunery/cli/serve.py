"""`tunery serve`"""

import logging
import signal
import threading
from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

from tunery.cli import options
from tunery.client.child import Child

DEFAULT_ADDRESS = "127.0.0.1:7450"
SECURITY = ("tls_cert", "tls_key", "insecure")
_WORKER_CHECK_SECONDS = 2
_SETTINGS = (
    *("private", "broker", *SECURITY, "metrics", "dashboard"),
    *("miss_seconds", "lease_seconds", "max_queued_tasks"),
)

log = logging.getLogger("tunery.server")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--listen", default=DEFAULT_ADDRESS, metavar="HOST:PORT", help="port 0 takes a free one (default: %(default)s)"
    )
    options.add_database(parser)
    options.add_from_environment(parser, "--broker", "URL", "hand tasks to workers through this RabbitMQ")
    parser.add_argument("--no-worker", action="store_true", help="measure nothing on this machine")
    parser.add_argument(
        "--miss-seconds",
        type=float,
        default=3,
        metavar="SECONDS",
        help="the background budget for a problem that was looked up in vain, or 0 for none (default: 3)",
    )
    parser.add_argument(
        "--lease-seconds",
        type=float,
        default=15,
        metavar="SECONDS",
        help="how long a silent worker keeps its task (default: 15)",
    )
    parser.add_argument(
        "--max-queued-tasks", type=int, default=100_000, metavar="N", help="for each token (default: %(default)s)"
    )
    parser.add_argument("--dashboard", metavar="HOST:PORT", help="offer the dashboard here")
    parser.add_argument("--metrics", metavar="HOST:PORT", help="offer Prometheus metrics here")
    parser.add_argument("--log-json", action="store_true", help="log one JSON object a line")
    parser.add_argument("--private", action="store_true", help=SUPPRESS)  # a client's embedded server
    add_security(parser)


def add_security(parser: ArgumentParser) -> None:
    security = parser.add_argument_group("security", "Listening beyond loopback needs TLS and a token.")
    security.add_argument("--tls-cert", type=Path, metavar="FILE", help="the server's PEM certificate chain")
    security.add_argument("--tls-key", type=Path, metavar="FILE", help="its PEM private key")
    security.add_argument("--insecure", action="store_true", help="listen beyond loopback without them")


def run(arguments: Namespace) -> None:
    from tunery.server import Server, Settings, logs

    logs.configure(json=arguments.log_json)
    stopping = stop_on_signals()
    chosen = {name: getattr(arguments, name) for name in _SETTINGS}
    listen = None if arguments.private else arguments.listen
    with Server(Settings(db=options.database(arguments), listen=listen, **chosen)) as server:
        print(f"listening on {server.address}", flush=True)
        if arguments.dashboard:
            print(f"dashboard on {server.dashboard_url}", flush=True)
        if arguments.private or arguments.no_worker:
            stopping.wait()
        else:
            log_format = ["--log-json"] if arguments.log_json else []
            _keep_a_worker(["worker", f"--server={server.local_address}", *log_format], stopping)


def stop_on_signals() -> threading.Event:
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    return stopping


def _keep_a_worker(command: list[str], stopping: threading.Event) -> None:
    worker = Child(command, capture=False)
    try:
        while not stopping.wait(_WORKER_CHECK_SECONDS):
            if not worker.is_running:
                log.warning("starting the local worker again, because %s", worker.last_words())
                worker.stop()
                worker = Child(command, capture=False)
    finally:
        worker.stop()
