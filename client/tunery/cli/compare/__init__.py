"""`tunery compare`"""

from argparse import ArgumentParser, Namespace

from tunery.cli import options
from tunery.primitives.errors import Error

GOT_SLOWER = 3


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("old", nargs="?", metavar="OLD", help="a bundle, a build or a hardware class (none lists them)")
    parser.add_argument("new", nargs="?", metavar="NEW", help="another of the same kind; this build is `current`")
    options.add_inputs(parser, optional=True)
    options.add_hardware(parser, "all")
    timing = parser.add_mutually_exclusive_group()
    timing.add_argument(
        "--noise", type=float, metavar="PERCENT", help="how far two stored times of one kernel differ (default: 10)"
    )
    timing.add_argument(
        "--old-python", metavar="PYTHON", help="the old build's interpreter: times both builds here, in turns"
    )
    options.add_json(parser)
    options.add_server(parser)


def run(arguments: Namespace) -> int:
    from tunery.cli.compare import report, sides
    from tunery.cli.inputs import read_problems
    from tunery.primitives.wire import fields
    from tunery.reports import comparison

    if arguments.old is None:
        report.show_choices(sides.choices(arguments), as_json=arguments.json)
        return 0
    if arguments.new is None:
        raise Error("name the new side too; `tunery compare` lists the builds and hardware classes")
    drift = comparison.DRIFT if arguments.noise is None else fields.number("--noise", arguments.noise, 0, 1000) / 100
    workload = read_problems(arguments) if arguments.inputs else None
    paired = sides.pair(arguments, workload)
    if arguments.old_python:
        from tunery.cli.compare.turns import compare_in_turns

        found = compare_in_turns(paired.pairs, arguments.old_python)
    else:
        found = comparison.compare_stored(paired.pairs, drift)
    report.show(found, paired, workload, None if arguments.old_python else drift, as_json=arguments.json)
    # Of two machines one usually wins some problems, so there only the workload counts.
    verdicts = [found.change.verdict, *(row.verdict for row in found.rows if paired.is_upgrade)]
    return GOT_SLOWER if comparison.SLOWER in verdicts else 0
