"""Gets the answers for a graph's layers in one batch, tuning what is missing as the options say."""

import functools
import os
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Sequence

from tunery.client.client import Client
from tunery.client.errors import Refused, ServiceWarning, TuningFailed, Unavailable
from tunery.graph.layers import Layer
from tunery.graph.sizes import Values
from tunery.primitives.problem import Problem
from tunery.primitives.results import Answer
from tunery.primitives.workload import Workload
from tunery.runtime.options import Options

Answers = dict[Problem, Answer]

# Rough speeds, for sharing the budget.
_FLOPS_PER_MICROSECOND = 200e3
BYTES_PER_MICROSECOND = 20e3


def client_for(options: Options, threads: int | None) -> Client:
    settings = tuple(value for name, value in sorted(os.environ.items()) if name.startswith("TUNERY_"))
    return options.client or _shared_client(threads, settings)


@functools.lru_cache(maxsize=1)
def _shared_client(threads: int | None, settings: tuple[str, ...]) -> Client:
    """One for all graphs, as long as the `settings` that it reads from the environment stay the same."""
    return Client(threads=threads, cold_weights=True, tune_misses=False)


def estimated_microseconds(problem: Problem) -> float:
    return problem.flops / _FLOPS_PER_MICROSECOND + problem.nbytes / BYTES_PER_MICROSECOND


def workload_of(layers: Sequence[Layer], example: Values) -> Workload:
    """What stands for these layers, with estimated times so that the budget goes where the model's time does."""
    stand_ins = {form: form.stand_ins(example) for form in dict.fromkeys(layer.form for layer in layers)}
    uses = [(problem, layer.node.name) for layer in layers for problem in stand_ins[layer.form]]
    counts = Counter(problem for problem, _ in uses)
    return Workload(
        counts,
        names=dict(reversed(uses)),
        logged_milliseconds={each: count * estimated_microseconds(each) / 1e3 for each, count in counts.items()},
    )


def fetch_answers(
    client: Client, workload: Workload, options: Options, on_better: Callable[[Answers], None]
) -> Answers:
    """`on_better` is called from another thread when tuning in the background has ended."""

    def look_up() -> Answers:
        return dict(zip(workload, client.lookup_many(workload), strict=True))

    answers = look_up()
    missing = sum(answer.match != "exact" for answer in answers.values())
    on_miss = "ignore" if client.bundle else options.on_miss or ("background" if client.server else "wait")
    if not missing or on_miss == "ignore":
        return answers
    if on_miss == "wait":
        if options.progress:
            layers = f"{missing} layers" if missing > 1 else "a layer"
            print(
                f"tunery: tuning {layers} once, with about {missing * options.seconds:g} s to measure", file=sys.stderr
            )
        _tune(client, workload, options, background=False)
        return look_up()

    def tune_and_report() -> None:
        if _tune(client, workload, options, background=True):
            on_better(look_up())

    threading.Thread(target=tune_and_report, name="tunery tuning", daemon=True).start()
    return answers


def _tune(client: Client, workload: Workload, options: Options, background: bool) -> bool:
    """Returns whether there may be new answers. A model runs without them, so a failure is only a warning.

    The job has the whole model, so that the dashboard can tell how much of it is tuned.
    """
    try:
        job = client.tune(workload, options.seconds, background=background, name=options.name)
        try:
            job.wait(progress=options.progress and not background)
        except KeyboardInterrupt:
            job.cancel()
            raise
    except (TuningFailed, Unavailable, Refused) as error:
        warnings.warn(f"{error}; the model runs with the best known kernels", ServiceWarning, stacklevel=2)
        return isinstance(error, TuningFailed)
    return True
