"""`tunery describe`"""

from argparse import ArgumentParser, Namespace
from typing import Any

from tunery.cli import inputs, options
from tunery.cli.output import Row, note, print_json, print_rows
from tunery.primitives.problem import Problem, Tensors
from tunery.primitives.workload import Workload


def configure(parser: ArgumentParser) -> None:
    options.add_inputs(parser)
    options.add_json(parser)


def run(arguments: Namespace) -> int:
    workload = inputs.read_inputs(arguments)
    if arguments.json:
        problems = [_record(workload, problem) for problem in workload]
        print_json({"problems": problems, "skipped": inputs.skipped_records(workload)})
    else:
        total = sum(workload.logged_milliseconds.values())
        rows = [_row(workload, problem, total) for problem in workload]
        print_rows(rows, numbers=("calls", "logged ms", "of time", "MFLOP"))
        for entry in workload.skipped:
            note(f"skipped {inputs.describe_skipped(entry)}")
    if not workload and not workload.skipped:
        note("the input holds no problem")
    return int(not workload)


def _row(workload: Workload, problem: Problem, total_milliseconds: float) -> Row:
    logged = workload.logged_milliseconds.get(problem)
    tensors = (
        f"{name}={'x'.join(map(str, spec.shape)) or 1}:{spec.type}:{spec.layout}".rstrip(":")
        for name, spec in problem.tensors.items()
    )
    return {
        "problem": problem,
        "name": workload.names.get(problem),
        "calls": workload.counts[problem],
        "logged ms": logged and f"{logged:.3f}",
        "of time": logged and f"{logged / total_milliseconds:.1%}",
        "MFLOP": f"{problem.flops / 1e6:,.1f}" if problem.flops else None,
        "tensors": " ".join(tensors),
        "assumed": "; ".join(workload.assumed.get(problem, ())),
    }


def _record(workload: Workload, problem: Problem) -> dict[str, Any]:
    return {
        "name": workload.names.get(problem, ""),
        "problem": str(problem),
        "key": problem.key,
        "op": problem.op,
        "direction": problem.direction,
        "inputs": _tensor_records(problem.inputs),
        "outputs": _tensor_records(problem.outputs),
        "flops": problem.flops,
        "count": workload.counts[problem],
        "logged_milliseconds": workload.logged_milliseconds.get(problem),
        "assumed": workload.assumed.get(problem, ()),
    }


def _tensor_records(tensors: Tensors) -> dict[str, Any]:
    return {name: {"shape": spec.shape, "type": spec.type, "layout": spec.layout} for name, spec in tensors.items()}
