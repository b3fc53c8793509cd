#!/usr/bin/env python3
"""Whether tuning beside other work stores slow winners. docs/tuning.md has the method. Needs an idle machine.

Exits 1 if a stored winner is over 10% slower than the default, once the other work has ended.
"""

import argparse
import itertools
import os
import random
import statistics
import sys
import tempfile

from search_study.hog import hogs

import tunery
from tunery.native.registry import default_choice
from tunery.primitives.problem import Problem
from tunery.primitives.results import Answer
from tunery.workers.devices.registry import open_device
from tunery.workers.kernel_process import KernelProcess
from tunery.workers.race import Race
from tunery.workers.task import Task
from tunery.workers.trials import Trials

_BAR = 1.1
_JUDGINGS, _JUDGING_SECONDS = 3, 0.08
_LOADS = ("throughout", "bursts")


def draw_problems(count: int) -> list[Problem]:
    """From a few microseconds, where a second thread barely pays, to about a millisecond."""
    sizes = itertools.product
    lines = [
        *(
            f"--matmul --wtag=any {m}x{k}:{k}x{n}"
            for m, k, n in sizes((4, 24, 64, 200), (96, 256, 640), (64, 256, 512))
        ),
        *(
            f"--conv --dir=FWD_I mb1ic{c}ih{h}oc64kh{k}ph{k // 2}"
            for c, h, k in sizes((16, 48, 96), (7, 14, 20, 28, 36), (1, 3))
        ),
        *(f"--conv --dir=FWD_I g{c}mb1ic{c}ih{h}oc{c}kh3ph1" for c, h in sizes((32, 96, 240), (7, 14, 28, 56))),
        *(f"--softmax --stag=ab --axis=1 {m}x{n}" for m, n in sizes((16, 64, 256, 1024), (50, 128, 300))),
        *(
            f"--eltwise --dir=FWD_D --tag=ab --alg=gelu_erf {m}x{n}"
            for m, n in sizes((8, 30, 90, 250, 700), (128, 768))
        ),
    ]
    return [tunery.parse(line)[0] for line in random.Random(0).sample(lines, count)]


def tune_beside_hogs(problems: list[Problem], load: str, seconds: float) -> list[Answer]:
    with tempfile.TemporaryDirectory() as os.environ["TUNERY_HOME"], tunery.Client() as client:
        with hogs(len(os.sched_getaffinity(0)), in_bursts=load == "bursts"):
            client.tune(problems, seconds=seconds).wait()
        return [client.lookup(problem) for problem in problems]


def judge(answers: list[Answer]) -> list[float]:
    """Each winner's time over its default's: the median of several races, seconds apart and in fresh processes."""
    ratios: list[list[float]] = [[] for _ in answers]
    for _ in range(_JUDGINGS):
        with KernelProcess(open_device()) as process:
            for answer, found in zip(answers, ratios, strict=True):
                found.append(_over_default(answer, process))
    return [statistics.median(found) for found in ratios]


def _over_default(answer: Answer, process: KernelProcess) -> float:
    default = default_choice(answer.problem, answer.target)
    if answer.choice == default:
        return 1.0
    process.open(answer.problem, answer.target)
    race = Race(Trials(Task(answer.problem, answer.target, 1), process, print), [answer.choice, default])
    race.run(_JUDGING_SECONDS, overtime=4 * _JUDGING_SECONDS)
    if not (race.is_settled(answer.choice) and race.is_settled(default)):
        print(f"not idle while timing {answer.problem}", file=sys.stderr)
    return race.result(answer.choice).microseconds / race.result(default).microseconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=100, help="at most 100, shared among the loads")
    parser.add_argument("--loads", nargs="+", choices=_LOADS, default=_LOADS)
    parser.add_argument("--seconds", type=float, default=0.5, help="each problem's budget")
    options = parser.parse_args()
    if not len(options.loads) <= options.problems <= 100:
        parser.error("--problems must be at most 100, and at least one for each load")
    os.environ["TUNERY_BASELINE"] = "off"
    os.environ.pop("TUNERY_SERVER", None)
    problems, slow = draw_problems(options.problems), 0
    print("| load | problems | marked | not the default | over the default: mean | worst | over 1.1 |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for index, load in enumerate(options.loads):
        answers = tune_beside_hogs(problems[index :: len(options.loads)], load, options.seconds)
        if any(answer.match != "exact" for answer in answers):
            sys.exit("a problem has no stored winner")
        ratios = judge(answers)
        marked = sum(answer.disturbed for answer in answers)
        changed = sum(answer.choice != default_choice(answer.problem, answer.target) for answer in answers)
        losers = [(answer, ratio) for answer, ratio in zip(answers, ratios, strict=True) if ratio > _BAR]
        mean = statistics.geometric_mean(ratios)
        print(f"| {load} | {len(answers)} | {marked} | {changed} | {mean:.3f} | {max(ratios):.3f} | {len(losers)} |")
        for answer, ratio in losers:
            print(f"{ratio:.2f}: {answer.problem} with {answer.choice}", file=sys.stderr)
        slow += len(losers)
    return 1 if slow else 0


if __name__ == "__main__":
    sys.exit(main())
