"""`tunery report`"""

from argparse import ArgumentParser, Namespace

from tunery.cli import options
from tunery.cli.output import print_json
from tunery.primitives.errors import Error


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="an ONNX file, which runs on made-up inputs")
    options.add_dimensions(parser, "the size of a dynamic dimension (default for a batch: 1); may be repeated")
    parser.add_argument("--seconds", type=float, default=2, help="the budget per untuned layer (default: 2)")
    parser.add_argument("--runs", type=int, default=20, help="how often each side is timed (default: 20)")
    parser.add_argument("--threads", type=int, metavar="N", help="for both sides (default: one for each core)")
    options.add_from_environment(parser, "--bundle", "FILE", "take the answers from this file, and tune nothing")
    options.add_json(parser)
    options.add_server(parser)
    parser.set_defaults(cold_weights=True, tune_misses=False)


def run(arguments: Namespace) -> int:
    from tunery.integrations.onnx.session import require_onnx
    from tunery.runtime.options import Options

    require_onnx()
    from tunery.integrations.onnx.report import made_up_inputs, measure

    if any(isinstance(size, tuple) for _, size in arguments.dim):
        raise Error("a report is for one size of each dimension, not for a range")
    feed = made_up_inputs(arguments.model, dict(arguments.dim))
    with options.open_client(arguments) as client:
        report = measure(arguments.model, feed, Options(client, "wait", arguments.seconds), arguments.runs)
    if not arguments.json:
        print(report)
        return 0
    layers = [{**vars(row), "problem": row.problem and str(row.problem)} for row in report.layers]
    print_json({**vars(report), "speedup": report.speedup, "layers": layers})
    return 0
