"""`tunery lookup`"""

import warnings
from argparse import ArgumentParser, Namespace

from tunery.cli import options
from tunery.cli.output import note, print_json
from tunery.client.errors import ServiceWarning


def configure(parser: ArgumentParser) -> None:
    options.add_inputs(parser)
    options.add_from_environment(parser, "--bundle", "FILE", "answer from this bundle, with no server")
    parser.add_argument("--timeout", type=float, default=10, metavar="SECONDS", help="for the server (default: 10)")
    parser.add_argument("--tune-misses", action="store_true", help="let a shared server tune what it lacks")
    options.add_json(parser)
    options.add_target(parser)
    options.add_server(parser)


def run(arguments: Namespace) -> int:
    with options.open_client(arguments) as client:
        from tunery.cli import answers, inputs

        workload = inputs.read_problems(arguments)
        with warnings.catch_warnings(record=True) as caught:
            found = client.lookup_many(workload)
    named = [(workload.names.get(answer.problem, ""), answer) for answer in found]
    if arguments.json:
        records = [answers.named_record(name, answer) for name, answer in named]
        print_json({"answers": records, "skipped": inputs.skipped_records(workload)})
    else:
        answers.print_answers(named, with_configs=True)
    # A program is glad of cached answers, but a script that checks a server must learn that it is away.
    outages = [warning for warning in caught if warning.category is ServiceWarning]
    for warning in outages:
        note(str(warning.message))
    return int(bool(outages))
