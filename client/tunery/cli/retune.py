"""`tunery retune`"""

from argparse import ArgumentParser, Namespace

from tunery.cli import options
from tunery.cli.output import note


def configure(parser: ArgumentParser) -> None:
    options.add_inputs(parser, optional=True)
    parser.add_argument("--stale", action="store_true", required=True, help="winners of an older build")
    parser.add_argument("--seconds", type=float, help="the budget per problem (default: what each had before)")
    options.add_hardware(parser, "this machine's")
    options.add_json(parser)
    options.add_device(parser)
    options.add_server(parser)


def run(arguments: Namespace) -> int:
    with options.open_client(arguments) as client:
        from tunery.cli import answers, inputs

        workload = inputs.read_problems(arguments) if arguments.inputs else None
        job = client.retune_stale(workload, arguments.seconds, hardware=arguments.hardware)
        if not job.status.total:
            note("nothing is stale")
        return answers.follow(job, as_json=arguments.json, cancel_on_interrupt=True)
