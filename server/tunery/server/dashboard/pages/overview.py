"""The state of the fleet: who works, what waits, and what is tuned, missing or stale."""

from tunery.primitives import wire
from tunery.proto import results_pb2
from tunery.proto import tuning_pb2 as pb
from tunery.proto.tuning_pb2_grpc import TuningStub
from tunery.server.dashboard import records
from tunery.server.dashboard.query import Data, Query

_SHOWN = 10
_MAX_WORKERS = 200
_COUNTS = ("tuned", "stale", "missed", "queued", "running")
_AT_WORK = (results_pb2.WORKER_STATE_LIVE, results_pb2.WORKER_STATE_DRAINING)


def page(service: TuningStub, query: Query) -> Data:
    overview = service.GetOverview(pb.GetOverviewRequest())
    totals = {name: sum(getattr(each, name) for each in overview.targets) for name in _COUNTS}
    workers = service.ListWorkers(pb.ListWorkersRequest(page_size=_MAX_WORKERS, states=_AT_WORK))
    lost = service.ListWorkers(pb.ListWorkersRequest(page_size=_SHOWN, states=[results_pb2.WORKER_STATE_LOST]))
    jobs = service.ListJobs(pb.ListJobsRequest(page_size=_SHOWN, states=[pb.STATE_QUEUED, pb.STATE_RUNNING])).jobs
    misses = service.ListMisses(pb.ListMissesRequest(page_size=_SHOWN)).misses
    stale = (
        service.ListResults(pb.ListResultsRequest(page_size=_SHOWN, needs_retuning=True)) if totals["stale"] else None
    )
    outdated = [wire.target_from_proto(each.target) for each in overview.targets if each.stale]
    return {
        "version": overview.server_version,
        "totals": {**totals, "workers": len(workers.workers), "more_workers": bool(workers.next_page_token)},
        "coverage": [_coverage(each) for each in overview.targets],
        "workers": [_worker(worker) for worker in (*workers.workers, *lost.workers)],
        "jobs": [records.job_record(job) for job in jobs],
        "misses": [records.miss_record(miss) for miss in misses],
        "stale": [records.result_record(result) for result in stale.results] if stale else [],
        "retune_commands": list(dict.fromkeys(map(query.store.retune, outdated))),
    }


def _coverage(coverage: pb.Overview.Coverage) -> Data:
    target = coverage.target
    return {
        "target": records.name_of(target),
        "hardware": records.class_of(target.hardware),
        **records.values(target.hardware, "model", "isa"),
        **records.values(target, "threads", "cold_weights"),
        **records.values(coverage, "workers", *_COUNTS),
    }


def _worker(worker: results_pb2.Worker) -> Data:
    return {
        **records.values(worker, "name", "threads"),
        "state": wire.enum_name(results_pb2.WorkerState, worker.state),
        "busy": bool(worker.task_id),
        "hardware": records.class_of(worker.hardware),
        "build": records.build_of(worker.toolchain),
        "seen_at": records.moment(worker, "seen_at"),
    }
