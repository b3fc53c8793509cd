"""`tunery import`"""

from argparse import ArgumentParser, Namespace

from tunery.cli import options
from tunery.cli.output import plural, print_json


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="BUNDLE", help="from `tunery export`, or - for standard input")
    options.add_json(parser)
    options.add_server(parser)


def run(arguments: Namespace) -> None:
    with options.open_client(arguments) as client:
        from tunery.client.bundle import read_bundle

        answers = [answer for file in arguments.files for answer in read_bundle("/dev/stdin" if file == "-" else file)]
        imported = client.import_answers(answers)
    kept = len(answers) - imported
    if arguments.json:
        print_json({"imported": imported, "already_there": kept})
    else:
        print(f"imported {plural(imported, 'answer')}" + (f"; {kept:,} had the same or a later winner" if kept else ""))
