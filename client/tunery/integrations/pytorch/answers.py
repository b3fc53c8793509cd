"""Gets the answers for a graph's layers in one batch, tuning what is missing as the options say."""

import functools
import os
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Sequence

import torch

from tunery.client.client import Client
from tunery.client.errors import Refused, ServiceWarning, TuningFailed, Unavailable
from tunery.integrations.pytorch.layers import Layer
from tunery.integrations.pytorch.options import Options
from tunery.primitives.problem import Problem
from tunery.primitives.results import Answer
from tunery.primitives.workload import Workload

# Rough speeds, for sharing the budget and for what it costs to hand a layer over.
_FLOPS_PER_MICROSECOND = 200e3
_BYTES_PER_MICROSECOND = 20e3
_HANDOVER_MICROSECONDS = 20


def client_for(options: Options) -> Client:
    settings = tuple(value for name, value in sorted(os.environ.items()) if name.startswith("TUNERY_"))
    return options.client or _shared_client(torch.get_num_threads(), settings)


@functools.lru_cache(maxsize=1)
def _shared_client(threads: int, settings: tuple[str, ...]) -> Client:
    """One for all graphs, as long as the `settings` that it reads from the environment stay the same."""
    return Client(threads=threads, cold_weights=True, tune_misses=False)


def fetch_answers(
    layers: Sequence[Layer], options: Options, on_better: Callable[[dict[Problem, Answer]], None]
) -> dict[Problem, Answer]:
    """`on_better` is called from another thread when tuning in the background has ended."""
    client, problems = client_for(options), list(dict.fromkeys(layer.problem for layer in layers))

    def look_up() -> dict[Problem, Answer]:
        return dict(zip(problems, client.lookup_many(problems), strict=True))

    answers = look_up()
    missing = [layer for layer in layers if answers[layer.problem].match != "exact"]
    on_miss = "ignore" if client.bundle else options.on_miss or ("background" if client.server else "wait")
    if not missing or on_miss == "ignore":
        return answers
    if on_miss == "wait":
        _tune(client, _workload(missing), options, background=False)
        return look_up()

    def tune_and_report() -> None:
        if _tune(client, _workload(missing), options, background=True):
            on_better(look_up())

    threading.Thread(target=tune_and_report, name="tunery tuning", daemon=True).start()
    return answers


def pytorch_won(layer: Layer, answer: Answer) -> bool:
    """By more than the noise, and than the cost of leaving the native call and copying the layer's inputs."""
    if answer.microseconds is None or answer.baseline_microseconds is None or answer.disturbed:
        return False
    copied = sum(buffer.spec.nbytes for name, buffer in layer.buffers.items() if name != "dst")
    handover = _HANDOVER_MICROSECONDS + copied / _BYTES_PER_MICROSECOND
    return answer.baseline_microseconds + handover < answer.microseconds * (1 - (answer.spread or 0))


def _tune(client: Client, workload: Workload, options: Options, background: bool) -> bool:
    """Returns whether there may be new answers. A model runs without them, so a failure is only a warning."""
    progress = options.progress and not background
    if progress:
        layers = f"{len(workload)} layers" if len(workload) > 1 else "a layer"
        print(f"tunery: tuning {layers} once, with {len(workload) * options.seconds:g} s to measure", file=sys.stderr)
    try:
        job = client.tune(workload, options.seconds, background=background, name="torch.compile")
        try:
            job.wait(progress=progress)
        except KeyboardInterrupt:
            job.cancel()
            raise
    except (TuningFailed, Unavailable, Refused) as error:
        warnings.warn(f"{error}; the model runs with the best known kernels", ServiceWarning, stacklevel=2)
        return isinstance(error, TuningFailed)
    return True


def _workload(layers: Sequence[Layer]) -> Workload:
    """With estimated times, so that most of the budget goes where the model's time does."""
    counts = Counter(layer.problem for layer in layers)
    return Workload(
        counts,
        names={layer.problem: layer.name for layer in reversed(layers)},
        logged_milliseconds={
            problem: count * (problem.flops / _FLOPS_PER_MICROSECOND + problem.nbytes / _BYTES_PER_MICROSECOND) / 1e3
            for problem, count in counts.items()
        },
    )
