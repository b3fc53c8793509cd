"""Tunes groups of layers before a deadline, and prints each winner beside the baseline."""

import statistics
import time
from collections.abc import Sequence

import tunery
from benchmarks.gpu.layers import Group
from tunery.primitives.results import Answer, Trial

_FIRST_GUESSES = (4.0,) * 3  # of the seconds that a problem's data, checks and baseline add to its search
_SEARCH_SHARE = 0.8  # of what is left beside those, since they vary
_KINDS = ("dot", "cut_ahead", "loads", "strip", "turns")  # parameters that choose between ways of working
_FAULTS_SHOWN = 3
_INDENT = " " * 4


def tune(client: tunery.Client, groups: Sequence[Group], deadline: float, longest: float) -> bool:
    """Whether every problem was tuned, and its default was right.

    Each search gets its share of the time to spare, and `longest` at most.
    """
    problems_left, overheads = sum(len(group.counts) for group in groups), list(_FIRST_GUESSES)
    effort_left = sum(group.effort * len(group.counts) for group in groups)
    complete = True
    for group in groups:
        print(f"\n{group.name}\n{'ours us':>10} {'TFLOP/s':>8} {'base us':>10} {'ratio':>6}  problem, winner")
        answers = []
        for problem in group.counts:
            remaining = deadline - (start := time.monotonic())
            spare = remaining - problems_left * statistics.median(overheads)
            seconds = min(max(_SEARCH_SHARE * spare * group.effort / effort_left, 0.1), longest)
            effort_left, problems_left = effort_left - group.effort, problems_left - 1
            if remaining <= 0:
                print(f"NOT TUNED {problem}: no time is left; raise --minutes")
                continue
            job = client.tune(problem, seconds)
            try:
                answers += job.wait(remaining)
            except tunery.Error as error:
                job.cancel()
                print(f"NOT TUNED {problem}: {error}", flush=True)
            else:
                print(describe(answers[-1], list(client.trials(problem))), flush=True)
            overheads.append(max(time.monotonic() - start - seconds, 0))
        whole = len(answers) == len(group.counts)
        complete &= whole and all(answer.default_microseconds for answer in answers)
        if whole and group.goal:
            print(verdict(group, answers))
    return complete


def describe(answer: Answer, trials: Sequence[Trial]) -> str:
    ours, theirs = answer.microseconds, answer.baseline_microseconds
    beside = f"{theirs:10.1f} {theirs / ours:6.2f}" if theirs else f"{'-':>10} {'-':>6}"
    faults = [trial for trial in trials if trial.status not in ("correct", "unchecked", "invalid")]
    default = f"{answer.default_microseconds:.1f}" if answer.default_microseconds else "FAILED"
    tried = len({trial.choice for trial in trials})
    lines = [
        f"{ours:10.1f} {answer.problem.flops / ours / 1e6:8.1f} {beside}  {answer.problem}",
        str(answer.choice),
        ", ".join([f"{tried} configs, {len(faults)} failed; us: default {default}", *_best_of_each_kind(trials)]),
        *(f"{trial.status}: {trial.choice}: {trial.detail}" for trial in faults[:_FAULTS_SHOWN]),
    ]
    return f"\n{_INDENT}".join(lines)


def _best_of_each_kind(trials: Sequence[Trial]) -> list[str]:
    failed = {trial.choice for trial in trials if not trial.samples}
    timed = sorted((t for t in trials if t.choice not in failed), key=lambda t: -statistics.median(t.samples))
    found = []
    for name in _KINDS:
        best = {t.choice.config[name]: statistics.median(t.samples) for t in timed if name in t.choice.config}
        found += [f"{name}={value} {best[value]:.1f}" for value in sorted(best) if len(best) > 1]
    return found


def verdict(group: Group, answers: Sequence[Answer]) -> str:
    if not all(answer.baseline_microseconds for answer in answers):
        return "no ratio: the baseline did not run on every problem"
    pairs = list(zip(group.counts.values(), answers, strict=True))
    ratio = sum(n * a.baseline_microseconds for n, a in pairs) / sum(n * a.microseconds for n, a in pairs)
    text = f"{ratio:.2f} times the baseline's speed; {_outcome(ratio, group.goal)}"
    if group.goal_of_each:
        least = min(answer.baseline_microseconds / answer.microseconds for answer in answers)
        text += f"\n{least:.2f} on the worst layer; {_outcome(least, group.goal_of_each)}"
    return text


def _outcome(ratio: float, goal: float) -> str:
    return f"the goal of {goal} is {'met' if ratio >= goal else 'missed'}"
