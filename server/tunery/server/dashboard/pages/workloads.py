"""Named workloads on each target: how much of their time is tuned, what that gained, and what to tune next."""

from collections.abc import Iterator

from tunery.primitives import wire
from tunery.proto import tuning_pb2 as pb
from tunery.proto.tuning_pb2_grpc import TuningStub
from tunery.server.dashboard import records
from tunery.server.dashboard.commands import Store, can_be_given
from tunery.server.dashboard.query import Data, Query
from tunery.store.workloads import FOLLOW_UP, MAX_PARTS

_PAGE_SIZE = 10
_LONGER = 4  # times the budget so far
_COUNTS = ("tuned", "stale", "untuned", "unestimated", "tuned_share", "stale_share", "disturbed_share")


def list_page(service: TuningStub, query: Query) -> Data:
    found = service.ListWorkloads(pb.ListWorkloadsRequest(page_size=_PAGE_SIZE, page_token=query.text("page"), parts=1))
    return {"workloads": [_workload(query.store, each) for each in found.workloads], "next_page": found.next_page_token}


def page(service: TuningStub, query: Query) -> Data:
    job = service.GetJob(pb.GetJobRequest(id=query.number("job")))
    (workload,) = service.ListWorkloads(pb.ListWorkloadsRequest(job_id=job.id, parts=MAX_PARTS)).workloads
    standings = {records.name_of(each.target): each for each in workload.targets}
    shown = query.choice("target", standings) or next(iter(standings.values()), None)
    return {
        "workload": _workload(query.store, workload),
        "shown": shown and _standing(query.store, shown),
        "parts": [_part(part) for part in shown.parts] if shown else [],
        "commands": list(_commands(query.store, shown)) if shown else [],
    }


def _workload(store: Store, workload: pb.Workload) -> Data:
    targets = [_standing(store, each) for each in workload.targets]
    return {"job": workload.job_id, **records.values(workload, "name", "problems"), "targets": targets}


def _standing(store: Store, standing: pb.Workload.Standing) -> Data:
    return {
        **records.place_record(store, wire.target_from_proto(standing.target), bool(standing.workers)),
        **records.values(standing, *_COUNTS),
        "microseconds": standing.microseconds or None,
        "over_default": _gain(standing.over_default),
        "over_baseline": _gain(standing.over_baseline),
        "next": next((_part(part) for part in standing.parts if part.need), None),
    }


def _gain(gain: pb.Workload.Gain) -> Data | None:
    if not gain.problems:
        return None
    return {
        "ratio": gain.other_microseconds / gain.microseconds,
        "saved_microseconds": gain.other_microseconds - gain.microseconds,
        **records.values(gain, "problems", "doubtful"),
    }


def _part(part: pb.Workload.Part) -> Data:
    problem = wire.problem_from_proto(part.problem)
    return {
        **records.values(part, "name", "calls", "failure"),
        "problem": str(problem),
        "key": problem.key,
        "share": part.share or None,
        "microseconds": part.microseconds or None,
        "estimated": not part.HasField("winner"),
        "disturbed": part.winner.disturbed,
        "seconds": part.winner.seconds or None,
        "need": wire.enum_name(pb.Workload.Need, part.need),
        "state": wire.enum_name(pb.State, part.state),
    }


def _commands(store: Store, standing: pb.Workload.Standing) -> Iterator[Data]:
    """One for each remedy."""
    needs, target = pb.Workload, wire.target_from_proto(standing.target)
    so_far = max((part.winner.seconds for part in standing.parts if part.need == needs.NEED_LONGER_SEARCH), default=0)
    remedies = [
        ("Tune what is untuned or stale", (needs.NEED_UNTUNED, needs.NEED_STALE), []),
        ("Measure again what was disturbed", (needs.NEED_DISTURBED,), ["--force"]),
        ("Search longer where the time goes", (needs.NEED_LONGER_SEARCH,), [f"--seconds {_LONGER * max(so_far, 1):g}"]),
    ]
    for title, met, options in remedies:
        problems = (wire.problem_from_proto(part.problem) for part in standing.parts if part.need in met)
        if given := list(filter(can_be_given, problems)):
            yield {"title": title, "problems": len(given), "command": store.tune(given, target, FOLLOW_UP, *options)}
