"""`tunery tune`"""

from argparse import ArgumentParser, Namespace

from tunery.cli import options
from tunery.cli.output import print_json
from tunery.primitives.errors import Error


def configure(parser: ArgumentParser) -> None:
    options.add_inputs(parser)
    parser.add_argument("--seconds", type=float, default=3, help="the budget per problem (default: 3)")
    parser.add_argument("--force", action="store_true", help="measure afresh what is already tuned")
    parser.add_argument(
        "--solver",
        action="extend",
        type=lambda ids: ids.replace(",", " ").split(),
        metavar="ID",
        help="try only this solver (repeatable); the result is shown, and no lookup changes",
    )
    options.add_hardware(parser, "this machine's")
    parser.add_argument("--background", action="store_true", help="queue the job behind others, and print its id")
    parser.add_argument("--name", help="what `tunery jobs` calls it (default: the inputs)")
    options.add_json(parser)
    options.add_target(parser)
    options.add_server(parser)


def run(arguments: Namespace) -> int:
    if arguments.background and not arguments.server:
        raise Error("--background needs --server: the embedded server ends with this command")
    with options.open_client(arguments) as client:
        from tunery.cli import answers, inputs

        workload = inputs.read_problems(arguments)
        job = client.tune(
            workload,
            arguments.seconds,
            force=arguments.force,
            hardware=arguments.hardware,
            background=arguments.background,
            solvers=arguments.solver,
            name=arguments.name or " ".join(arguments.inputs),
        )
        extra = {"skipped": inputs.skipped_records(workload)}
        if arguments.background:
            print_json({"job": job.id, "state": job.status.state, **extra} if arguments.json else job.id)
            return 0
        return answers.follow(job, as_json=arguments.json, cancel_on_interrupt=True, extra=extra)
