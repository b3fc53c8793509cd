"""`tunery prune`"""

from argparse import ArgumentParser, Namespace

from tunery.cli import options
from tunery.cli.output import plural, print_json


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--days", type=float, default=30, help="keep the trials of the last days (default: 30)")
    parser.add_argument("--dry-run", action="store_true", help="only count them")
    options.add_json(parser)
    options.add_server(parser)


def run(arguments: Namespace) -> None:
    with options.open_client(arguments) as client:
        trials = client.prune(arguments.days, dry_run=arguments.dry_run)
    if arguments.json:
        print_json({"trials": trials, "dry_run": arguments.dry_run})
    else:
        print(f"{'would delete' if arguments.dry_run else 'deleted'} {plural(trials, 'losing trial')}")
