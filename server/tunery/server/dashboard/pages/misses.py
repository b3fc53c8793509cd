"""What lookups asked for in vain, and for each target the command that tunes it."""

import collections
from collections.abc import Iterable

from tunery.primitives import wire
from tunery.primitives.target import Target
from tunery.proto import tuning_pb2 as pb
from tunery.proto.tuning_pb2_grpc import TuningStub
from tunery.server.dashboard import records
from tunery.server.dashboard.commands import Store, can_be_given
from tunery.server.dashboard.query import Data, Query
from tunery.store.misses import JOB_NAME

_PAGE_SIZE = 100


def page(service: TuningStub, query: Query) -> Data:
    found = service.ListMisses(pb.ListMissesRequest(page_size=_PAGE_SIZE, page_token=query.text("page")))
    return {"targets": by_target(service, query.store, found.misses), "next_page": found.next_page_token}


def by_target(service: TuningStub, store: Store, misses: Iterable[pb.Miss]) -> list[Data]:
    groups = collections.defaultdict(list)
    for miss in misses:
        groups[wire.target_from_proto(miss.target)].append(miss)
    if not groups:
        return []
    coverage = service.GetOverview(pb.GetOverviewRequest(skip_counts=True)).targets
    served = {records.name_of(each.target) for each in coverage if each.workers}
    return [_group(store, target, some, target.name in served) for target, some in groups.items()]


def _group(store: Store, target: Target, misses: list[pb.Miss], is_served: bool) -> Data:
    problems = (wire.problem_from_proto(miss.problem) for miss in misses)
    given = {problem.key: problem for problem in problems if can_be_given(problem)}
    return {
        **records.place_record(store, target, is_served),
        "misses": [{**records.miss_record(miss), "in_command": miss.key in given} for miss in misses],
        "command": store.tune(list(given.values()), target, JOB_NAME) if given else None,
    }
