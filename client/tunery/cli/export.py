"""`tunery export`"""

import io
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tunery.cli import options
from tunery.cli.output import note, plural
from tunery.client.files import replace_text
from tunery.primitives.errors import Error


def configure(parser: ArgumentParser) -> None:
    options.add_inputs(parser, optional=True)
    parser.add_argument("-o", "--output", metavar="FILE", help="where to write (default: standard output)")
    parser.add_argument("--csv", action="store_true", help="write CSV, as for an output that ends in .csv")
    options.add_hardware(parser, "all")
    options.add_server(parser)


def run(arguments: Namespace) -> None:
    output = None if arguments.output in (None, "-") else Path(arguments.output)
    if misplaced := [given for given in arguments.inputs if given.lower().endswith((".json", ".csv")) and not output]:
        raise Error(f"to write {misplaced[0]}, say --output {misplaced[0]}")
    with options.open_client(arguments) as client:
        from tunery.cli.inputs import read_problems
        from tunery.client.bundle import bundle_text
        from tunery.reports.records import write_csv

        workload = read_problems(arguments) if arguments.inputs else None
        answers = list(client.results(workload, hardware=arguments.hardware))
    if not answers:
        raise Error("there are no winners to export; run `tunery tune` first")
    if arguments.csv or (output and output.suffix.lower() == ".csv"):
        write_csv(answers, table := io.StringIO())
        text = table.getvalue()
    else:
        text = bundle_text(answers)
    if output:
        replace_text(output, text)
        note(f"wrote {plural(len(answers), 'answer')} to {output}")
    else:
        sys.stdout.write(text)
    if untuned := {problem.key for problem in workload or ()} - {answer.problem.key for answer in answers}:
        note(f"left out {plural(len(untuned), 'problem')} with no winner")
