"""One problem: its winners, their history, and what the search on one target went through."""

import collections
import itertools
import statistics
from collections.abc import Iterator, Sequence

from tunery.primitives import wire
from tunery.primitives.results import Trial, Value
from tunery.proto import results_pb2
from tunery.proto import tuning_pb2 as pb
from tunery.proto.tuning_pb2_grpc import TuningStub
from tunery.server.dashboard import records
from tunery.server.dashboard.query import Data, Query
from tunery.store.paging import MAX_PAGE_SIZE

_MAX_RESULTS = 200
_MAX_FAILURES = 100
_MAX_TRIALS = 2000
_TIMED = (results_pb2.TRIAL_STATUS_CORRECT, results_pb2.TRIAL_STATUS_UNCHECKED)
_FAILED = [status for status in results_pb2.TrialStatus.values() if status and status not in _TIMED]


def page(service: TuningStub, query: Query) -> Data:
    key = query.text("key")
    problem = wire.problem_from_proto(service.GetProblem(pb.GetProblemRequest(key=key)))
    newest_first = pb.ListResultsRequest(
        filter=pb.ResultFilter(keys=[key]),
        history=True,
        order=pb.ListResultsRequest.ORDER_MEASURED_AT,
        descending=True,
        page_size=_MAX_RESULTS,
    )
    results = service.ListResults(newest_first).results
    winners: dict[str, results_pb2.Result] = {}
    for result in sorted(results, key=lambda each: (each.superseded, each.stale)):
        winners.setdefault(records.name_of(result.target), result)
    shown = winners.get(query.text("target")) or next(iter(winners.values()), None)
    failures = service.ListTrials(pb.ListTrialsRequest(key=key, statuses=_FAILED, page_size=_MAX_FAILURES))
    return {
        "key": key,
        "problem": str(problem),
        "op": problem.op,
        "direction": problem.direction,
        "tensors": {name: records.values(spec, "shape", "type", "layout") for name, spec in problem.tensors.items()},
        "winners": [records.result_record(winners[name]) for name in sorted(winners)],
        "search": shown and _search(service, shown, results),
        "failures": [_failure(stored) for stored in failures.trials],
        "more_failures": bool(failures.next_page_token),
        "history": [records.result_record(result) for result in results],
    }


def _search(service: TuningStub, winner: results_pb2.Result, results: Sequence[results_pb2.Result]) -> Data:
    """A larger budget continues a search, so it is all the tasks of the winner's target and build."""
    place = winner.target, records.build_of(winner.winner.toolchain)
    task_ids = {each.task_id for each in results if (each.target, records.build_of(each.winner.toolchain)) == place}
    stored = list(itertools.islice(_timed_trials(service, sorted(task_ids - {0})), _MAX_TRIALS))
    trials = [wire.trial_from_proto(each.trial) for each in stored]
    return {
        "target": records.name_of(winner.target),
        "solver": winner.winner.choice.solver,
        "truncated": len(stored) == _MAX_TRIALS,
        "trials": [
            {"seconds": seconds, "choice": str(trial.choice), **records.values(trial, "status", "microseconds")}
            for seconds, trial in zip(_clock(stored), trials, strict=True)
        ],
        "parameters": rank_parameters(
            [trial for trial in trials if trial.choice.solver == winner.winner.choice.solver]
        ),
    }


def _timed_trials(service: TuningStub, task_ids: Sequence[int]) -> Iterator[pb.StoredTrial]:
    for task_id in task_ids:
        request = pb.ListTrialsRequest(task_id=task_id, statuses=_TIMED, page_size=MAX_PAGE_SIZE)
        while True:
            found = service.ListTrials(request)
            yield from found.trials
            request.page_token = found.next_page_token
            if not request.page_token:
                break


def _clock(stored: Sequence[pb.StoredTrial]) -> Iterator[float]:
    """Seconds of tuning, with attempts laid end to end. A report's trials are spread over the time since the last."""
    now = 0.0
    for _, attempt in itertools.groupby(stored, lambda each: (each.task_id, each.attempt)):
        start = now
        for elapsed, report in itertools.groupby(attempt, lambda each: each.elapsed_seconds):
            count, before, now = len(list(report)), now, max(start + elapsed, now)
            yield from (before + (now - before) * (index + 1) / count for index in range(count))


def rank_parameters(trials: Sequence[Trial]) -> list[Data]:
    """Each value's best time over the best of all. A parameter's `cost` is the median of that for its other values."""
    best: dict[str, dict[Value, float]] = collections.defaultdict(dict)
    for time, trial in sorted(((trial.microseconds or 0, trial) for trial in trials), key=lambda timed: timed[0]):
        for name, value in trial.choice.config.items() if time else ():
            best[name].setdefault(value, time)
    found: list[Data] = []
    for name, times in best.items():
        least = min(times.values())
        values: list[Data] = [{"value": value, "ratio": time / least} for value, time in times.items()]
        if len(values) > 1:
            found.append({"name": name, "cost": statistics.median(v["ratio"] for v in values[1:]), "tried": values})
    return sorted(found, key=lambda each: -each["cost"])


def _failure(stored: pb.StoredTrial) -> Data:
    trial = wire.trial_from_proto(stored.trial)
    return {
        "choice": str(trial.choice),
        **records.values(trial, "status", "detail"),
        "target": records.name_of(stored.target),
        "worker": stored.worker,
        "reported_at": records.moment(stored, "reported_at"),
    }
