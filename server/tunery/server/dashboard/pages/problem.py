"""One problem: its winners, their history, and what the search on one target went through."""

import collections
import itertools
import statistics
from collections.abc import Iterator, Sequence

from tunery.primitives import wire
from tunery.primitives.results import Choice, Trial, Value
from tunery.proto import results_pb2
from tunery.proto import tuning_pb2 as pb
from tunery.proto.tuning_pb2_grpc import TuningStub
from tunery.server.dashboard import records
from tunery.server.dashboard.pages import misses
from tunery.server.dashboard.query import Data, Query
from tunery.store.paging import MAX_PAGE_SIZE

_MAX_RESULTS = 200
_MAX_FAILURES = 100
_MAX_TRIALS = 2000
_SHORTEST_MICROSECONDS = 1e-3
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
    winners = {records.name_of(each.target): each for each in results if not (each.superseded or each.replaced)}
    shown = winners.get(query.text("target")) or next(iter(winners.values()), None)
    failures = service.ListTrials(pb.ListTrialsRequest(key=key, statuses=_FAILED, page_size=_MAX_FAILURES))
    missed = service.ListMisses(pb.ListMissesRequest(key=key)).misses
    return {
        "key": key,
        "problem": str(problem),
        "op": problem.op,
        "direction": problem.direction,
        "tensors": {name: records.values(spec, "shape", "type", "layout") for name, spec in problem.tensors.items()},
        "winners": [records.result_record(winners[name]) for name in sorted(winners)],
        "missed": misses.by_target(service, query.store, missed),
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
    choice = wire.choice_from_proto(winner.winner.choice)
    # The winner's own trial may lie beyond those that are shown.
    won = Trial(choice, "correct", (winner.winner.microseconds,), disturbed=winner.winner.disturbed)
    return {
        "target": records.name_of(winner.target),
        "solver": choice.solver,
        "truncated": len(stored) == _MAX_TRIALS,
        "trials": [
            {
                "seconds": seconds,
                "choice": str(trial.choice),
                **records.values(trial, "status", "microseconds", "disturbed"),
            }
            for seconds, trial in zip(_clock(stored), trials, strict=True)
        ],
        "parameters": rank_parameters([won, *trials], choice),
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


def rank_parameters(trials: Sequence[Trial], winner: Choice) -> list[Data]:
    """Each value's best time over that of the winner's value, which comes first: a lucky reading is no win.

    A parameter's `cost` is the median of that ratio for its other values. `trials` include the winner.
    """
    timed = [trial for trial in trials if trial.samples and trial.choice.solver == winner.solver]
    best: dict[str, dict[Value, Trial]] = collections.defaultdict(dict)
    for trial in sorted(timed, key=lambda trial: (trial.disturbed, _time(trial))):
        for name, value in trial.choice.config.items():
            best[name].setdefault(value, trial)
    found: list[Data] = []
    for name, chosen in sorted(winner.config.items()):
        own = best[name].pop(chosen)
        others: list[Data] = [
            {"value": value, "ratio": _time(trial) / _time(own), "disturbed": trial.disturbed or own.disturbed}
            for value, trial in best[name].items()
        ]
        if others:
            trusted = [each for each in others if not each["disturbed"]] or others
            cost = max(1.0, statistics.median(each["ratio"] for each in trusted))
            tried = [{"value": chosen, "ratio": 1.0, "disturbed": own.disturbed}, *others]
            found.append({"name": name, "cost": cost, "disturbed": trusted[0]["disturbed"], "tried": tried})
    return sorted(found, key=lambda each: -each["cost"])


def _time(trial: Trial) -> float:
    return max(statistics.median(trial.samples), _SHORTEST_MICROSECONDS)


def _failure(stored: pb.StoredTrial) -> Data:
    trial = wire.trial_from_proto(stored.trial)
    return {
        "choice": str(trial.choice),
        **records.values(trial, "status", "detail"),
        "target": records.name_of(stored.target),
        "worker": stored.worker,
        "reported_at": records.moment(stored, "reported_at"),
    }
