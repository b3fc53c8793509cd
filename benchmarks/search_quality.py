#!/usr/bin/env python3
"""How good and how steady the search is. docs/tuning.md has the method. Needs Optuna for the `tpe` stage.

Each stage finds one config for each problem; then all of a problem's configs are timed in turns, in fresh processes.
Progress is kept in a file, so a run can be stopped and continued. Exits 1 if a figure misses its bar.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import threadpoolctl
from search_study.hog import hogs
from search_study.problems import PROBLEMS

import tunery
from tunery.native.machine import local_target
from tunery.native.registry import default_choice, toolchain
from tunery.primitives.results import Choice, Trial
from tunery.workers.devices.registry import open_device
from tunery.workers.kernel_process import KernelProcess
from tunery.workers.lock import device_lock
from tunery.workers.race import Race
from tunery.workers.search.bayesian import BayesianSearch
from tunery.workers.search.strategy import StrategyFactory
from tunery.workers.task import Task
from tunery.workers.trials import Trials
from tunery.workers.tuner import tune

STAGES = ("short", "force", "hog", "random", "tpe", "long", "nearest")
_JUDGINGS = 3
_JUDGING_SECONDS = 0.6

Record = dict[str, Any]  # by stage: "choice", "microseconds" once judged, and counts of trials


class Study:
    def __init__(self, path: Path, seconds: float, long_seconds: float) -> None:
        self._path, self._seconds, self._long_seconds = path, seconds, long_seconds
        self._target, self._device = local_target(), open_device()
        self._setup = [self._target.name, toolchain().solver_set, seconds, long_seconds]
        saved = json.loads(path.read_text()) if path.exists() else {"setup": self._setup, "records": {}}
        if saved["setup"] != self._setup:
            sys.exit(f"{path} is of another machine, build or budget: remove it, or name another with --state")
        self.records: dict[str, Record] = saved["records"]

    def find_nearest(self, pairs: list[tuple[str, str]]) -> None:
        """Through the service, with a store that holds only the neighbours."""
        missing = [pair for pair in pairs if "nearest" not in self.records.setdefault(pair[0], {})]
        with tempfile.TemporaryDirectory() as home:
            os.environ["TUNERY_HOME"] = home
            with tunery.Client() as client:
                for line, neighbour in missing:
                    client.tune(tunery.parse(neighbour), seconds=self._seconds).wait()
                    answer = client.lookup(*tunery.parse(line))
                    self._save(line, "nearest", answer.choice, match=answer.match)

    def run(self, line: str, stages: list[str]) -> None:
        (problem,) = tunery.parse(line)
        record, task = self.records.setdefault(line, {}), Task(problem, self._target, self._seconds)
        if "default" not in record:
            self._save(line, "default", default_choice(problem, self._target))
        earlier: list[Trial] = []
        with device_lock(self._device.lock_names, lambda: None):
            with KernelProcess(self._device) as process:
                for stage in (stage for stage in STAGES if stage in stages and stage not in record):
                    trials: list[Trial] = []
                    staged = dataclasses.replace(task, seconds=self._long_seconds) if stage == "long" else task
                    if stage == "force":  # what a server assigns for --force
                        staged = dataclasses.replace(task, incumbent=_choice(record["short"]), other_trials=earlier)
                    with hogs(1, in_bursts=True) if stage == "hog" else contextlib.nullcontext():
                        answer = tune(staged, process, trials.append, _strategy(stage)).answer
                    earlier = trials if stage == "short" else earlier
                    self._save(line, stage, answer.choice, trials=len(trials), marked=sum(t.disturbed for t in trials))
            if any("microseconds" not in entry for entry in record.values()):
                self._judge(task, record)

    def _judge(self, task: Task, record: Record) -> None:
        times: dict[Choice, list[float]] = {_choice(entry): [] for entry in record.values()}
        for _ in range(_JUDGINGS):
            with KernelProcess(self._device) as process:
                process.open(task.problem, task.target)
                race = Race(Trials(task, process, print), times)
                race.run(_JUDGING_SECONDS, overtime=_JUDGING_SECONDS)
                for choice, found in times.items():
                    found.append(race.result(choice).microseconds)
        for entry in record.values():
            entry["microseconds"] = statistics.geometric_mean(times[_choice(entry)])
        self._write()

    def _save(self, line: str, stage: str, choice: Choice, **facts: object) -> None:
        self.records[line][stage] = {"choice": dataclasses.asdict(choice), **facts}
        self._write()

    def _write(self) -> None:
        partial = self._path.with_suffix(".partial")
        partial.write_text(json.dumps({"setup": self._setup, "records": self.records}, indent=1))
        partial.replace(self._path)


def _choice(entry: Record) -> Choice:
    return Choice(**entry["choice"])


def _strategy(stage: str) -> StrategyFactory:
    if stage not in ("random", "tpe"):
        return BayesianSearch
    from search_study import rivals

    return rivals.RandomSearch if stage == "random" else rivals.TreeParzenSearch


def summarize(records: list[Record]) -> bool:
    """Prints each figure that the records allow, and returns whether all meet their bars."""
    met = []

    def compare(label: str, stage: str, base: str, bar: float, of: Callable[[list[float]], float]) -> None:
        ratios = [r[stage]["microseconds"] / r[base]["microseconds"] for r in records if stage in r and base in r]
        if ratios:
            met.append(of(ratios) <= bar)
            figures = f"mean {statistics.geometric_mean(ratios):.3f}  worst {max(ratios):.3f}"
            print(f"{label:46} {figures}  bar {bar:.2f} for the {'worst' if of is max else 'mean'}")

    mean = statistics.geometric_mean
    best = "long" if all("long" in record for record in records) else "short"
    compare("short search over long search", "short", "long", 1.03, mean)
    compare("short search over random sampling", "short", "random", 1.0, mean)
    compare("short search over TPE", "short", "tpe", 1.0, mean)
    compare(f"default over {best} search", "default", best, 1.2, mean)
    compare(f"nearest over {best} search", "nearest", best, 1.1, mean)
    compare("beside a hog over quiet", "hog", "short", 1.1, max)
    if forced := [record for record in records if "force" in record]:
        replaced = sum(record["force"]["choice"] != record["short"]["choice"] for record in forced)
        met.append(replaced <= 1)
        print(f"--force replaced {replaced} of {len(forced)} winners; bar 1")
    for stage in ("short", "hog"):
        if entries := [record[stage] for record in records if stage in record]:
            marked, trials = (sum(entry[count] for entry in entries) for count in ("marked", "trials"))
            print(f"{stage}: {marked} of {trials} trials are marked as disturbed")
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="regular expression over a problem's line")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES, help="`short` always runs")
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--long-seconds", type=float, default=60)
    parser.add_argument("--state", type=Path, default=Path("build/search_quality.json"))
    options = parser.parse_args()
    pairs = [pair for pair in PROBLEMS if re.search(options.pattern, pair[0])]
    if not pairs:
        parser.error(f"no problem matches {options.pattern!r}")
    os.environ["TUNERY_BASELINE"] = "off"
    os.environ.pop("TUNERY_SERVER", None)
    threadpoolctl.threadpool_limits(1, "blas")
    options.state.parent.mkdir(parents=True, exist_ok=True)
    study = Study(options.state, options.seconds, options.long_seconds)
    if "nearest" in options.stages:
        study.find_nearest(pairs)
    for line, _ in pairs:
        study.run(line, ["short", *options.stages])
        record = study.records[line]
        short = record["short"]["microseconds"]
        ratios = " ".join(f"{stage} {e['microseconds'] / short:.2f}" for stage, e in record.items() if stage != "short")
        print(f"{line.split()[-1]:34} {short:8.1f} us {record['short']['trials']:5} trials  {ratios}", flush=True)
    return 0 if summarize([study.records[line] for line, _ in pairs]) else 1


if __name__ == "__main__":
    sys.exit(main())
