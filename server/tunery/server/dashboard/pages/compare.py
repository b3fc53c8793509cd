"""Two builds or two targets side by side, as `tunery compare` judges their stored times."""

from tunery.proto import results_pb2
from tunery.proto import tuning_pb2 as pb
from tunery.proto.tuning_pb2_grpc import TuningStub
from tunery.reports.comparison import DRIFT, Pair, compare_stored, comparison_record
from tunery.server.dashboard import records
from tunery.server.dashboard.query import Data, Query

_SHOWN = 100
_RECENT_JOBS = 20
_MAX_NOISE = 1000


def page(service: TuningStub, query: Query) -> Data:
    overview = service.GetOverview(pb.GetOverviewRequest(skip_counts=True))
    builds = {records.build_of(toolchain): toolchain for toolchain in overview.toolchains}
    targets = {records.name_of(each.target): each.target for each in overview.targets}
    jobs = service.ListJobs(pb.ListJobsRequest(page_size=_RECENT_JOBS)).jobs
    sides: dict[str, results_pb2.Toolchain | results_pb2.Target] = {**builds, **targets}
    old, new = query.choice("old", sides), query.choice("new", sides)
    noise = query.percent("noise", round(100 * DRIFT), _MAX_NOISE)
    request = pb.PairResultsRequest(page_size=_SHOWN, job_id=query.number("job"))
    if isinstance(old, results_pb2.Toolchain) and isinstance(new, results_pb2.Toolchain):
        request.builds.CopyFrom(request.Builds(old=old, new=new))
    elif isinstance(old, results_pb2.Target) and isinstance(new, results_pb2.Target):
        request.targets.CopyFrom(request.Targets(old=old, new=new, every_problem=True))
    kind = request.WhichOneof("sides")
    data = {
        "builds": {name: toolchain.tunery_version for name, toolchain in builds.items()},
        "targets": list(targets),
        "jobs": [records.values(job, "id", "name") for job in jobs],
        "noise": noise,
        "kind": kind,
        "comparison": _comparison(service.PairResults(request), noise / 100) if kind else None,
    }
    if old and new and not kind:
        mixed = (
            "Old is a build and New is a target"
            if query.text("old") in builds
            else "Old is a target and New is a build"
        )
        data["error"] = f"{mixed}: compare a build with a build, or a target with a target."
    return data


def _comparison(found: pb.PairResultsResponse, drift: float) -> Data | None:
    if not found.pairs:
        return None
    comparison = compare_stored(
        map(Pair.from_proto, found.pairs), drift, (found.old_microseconds, found.new_microseconds)
    )
    return {**comparison_record(comparison), "total": found.total, "unpaired": found.unpaired}
