"""One size of team, in a process that is confined to its cores. It prints its rows as JSON."""

import json
import math
import statistics
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tunery
from benchmarks.server.chain import LENGTH, Chain
from benchmarks.server.layers import Layer
from tunery.native import machine
from tunery.native.kernel import build_kernel
from tunery.native.registry import default_choice, find_solver
from tunery.primitives.problem import Problem
from tunery.primitives.results import Choice
from tunery.primitives.target import Target
from tunery.workers.check import Checker

Row = dict[str, Any]
Call = Callable[[], Any]
ROUNDS = 3
TURN_SECONDS, CALLERS_SECONDS = 0.1, 2.0


def choices(problems: list[Problem], target: Target, seconds: float) -> list[Choice]:
    if not seconds:
        return [default_choice(problem, target) for problem in problems]
    with tunery.Client(threads=target.threads) as client:
        client.tune(problems, seconds=seconds).wait()
        return [client.lookup(problem).choice for problem in problems]


def median_time(call: Call, seconds: float) -> float:
    call()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_in_turns(sides: dict[str, list[Call]], quick: bool) -> dict[str, float]:
    """Each side's fastest call, by the median of its best round, in microseconds."""
    best = dict.fromkeys(sides, math.inf)
    for _ in range(1 if quick else ROUNDS):
        for name, calls in sides.items():
            best[name] = min(best[name], *(1e6 * median_time(call, 0 if quick else TURN_SECONDS) for call in calls))
    return best


def measure_layer(layer: Layer, problem: Problem, target: Target, choice: Choice, quick: bool) -> Row:
    from benchmarks.server import peer  # PyTorch takes seconds to import, and not every task needs it

    kernel, checker = build_kernel(problem, target, choice), Checker(problem, seed=1)
    exact = find_solver(choice.solver, problem, target).is_exact(problem, choice.config)
    verdict = checker.check(kernel, exact, repeat=True)
    arrays = checker.timing_arrays(kernel)
    times = time_in_turns({"theirs": peer.calls(problem, arrays), "ours": [kernel.bind(**arrays)]}, quick)
    described = {"name": layer.name, "type": layer.type, "flops": problem.flops, "solver": choice.solver}
    return described | times | {"peer": peer.NAME, "fault": "" if verdict.correct else verdict.detail}


def measure_chain(layer: Layer, problem: Problem, target: Target, choice: Choice, quick: bool) -> Row:
    from benchmarks.server import peer

    chain = Chain(problem, target, choice)
    together, apart = chain.on_one_team(), chain.kernel_by_kernel()
    sides = {"theirs": peer.chain(problem, chain.src, chain.weights, LENGTH), "apart": [apart], "ours": [together]}
    times = {name: microseconds / LENGTH for name, microseconds in time_in_turns(sides, quick).items()}
    return {"name": layer.name, "length": LENGTH, "fault": chain.fault(together(), apart())} | times


def measure_callers(problem: Problem, callers: int, threads: int, seconds: float) -> Row:
    target = machine.local_target(threads)
    chain, start = Chain(problem, target, default_choice(problem, target)), threading.Barrier(callers)

    def keep_calling(_: int) -> tuple[float, Any]:
        run = chain.on_one_team()
        run()
        start.wait()
        count, began = 0, time.perf_counter()
        while count == 0 or time.perf_counter() - began < seconds:
            result = run()
            count += 1
        return count / (time.perf_counter() - began), result

    with ThreadPoolExecutor(callers) as pool:
        rates, results = zip(*pool.map(keep_calling, range(callers)), strict=True)
    return {"callers": callers, "threads": threads, "rate": sum(rates), "fault": chain.fault(*results)}


def measure(task: str, threads: int, layers: list[Layer], seconds: float, quick: bool) -> list[Row]:
    problems = [tunery.parse(layer.line)[0] for layer in layers]
    if task == "callers":
        sizes = sorted({min(size, threads) for size in (1, 2, 4, 16, threads)})
        return [measure_callers(problems[0], threads // size, size, 0 if quick else CALLERS_SECONDS) for size in sizes]
    target = machine.local_target(threads)
    cases = list(zip(layers, problems, choices(problems, target, seconds), strict=True))
    rows = []
    for index, (layer, problem, choice) in enumerate(cases, 1):
        is_chain = task == "layers and chain" and index == len(cases)
        rows.append((measure_chain if is_chain else measure_layer)(layer, problem, target, choice, quick))
    return rows


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    print(json.dumps(measure(**request | {"layers": [Layer(*layer) for layer in request["layers"]]})))
