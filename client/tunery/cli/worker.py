"""`tunery worker`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tunery.cli import options
from tunery.primitives.errors import Error


def configure(parser: ArgumentParser) -> None:
    options.add_device(parser)
    parser.add_argument("--cores", metavar="LIST", help="run only on these cores, such as 0-3,8")
    parser.add_argument("--name", help="what `tunery workers` calls it")
    options.add_from_environment(parser, "--broker", "URL", "take tasks from this RabbitMQ")
    parser.add_argument("--log-json", action="store_true", help="log one JSON object a line")
    options.add_server(parser, otherwise="")


def run(arguments: Namespace) -> None:
    if not arguments.server:
        raise Error("a worker needs --server or $TUNERY_SERVER; without one, `tunery tune` starts its own worker")
    from tunery.autotuning.offers import InstalledOffers
    from tunery.server import logs
    from tunery.workers.main import run_worker

    logs.configure(json=arguments.log_json)
    run_worker(
        arguments.server,
        broker=arguments.broker,
        threads=arguments.threads,
        cores=arguments.cores,
        device=arguments.device,
        name=arguments.name,
        token=arguments.token,
        ca_file=Path(arguments.ca_file) if arguments.ca_file else None,
        find_offers=InstalledOffers,
    )
