"""The jobs, and one job's tasks."""

from tunery.primitives import wire
from tunery.proto import tuning_pb2 as pb
from tunery.proto.tuning_pb2_grpc import TuningStub
from tunery.server.dashboard import records
from tunery.server.dashboard.query import Data, Query
from tunery.store.paging import MAX_PAGE_SIZE

_JOBS_A_PAGE = 50
_TASKS_A_PAGE = 100


def list_page(service: TuningStub, query: Query) -> Data:
    found = service.ListJobs(pb.ListJobsRequest(page_size=_JOBS_A_PAGE, page_token=query.text("page")))
    return {"jobs": [records.job_record(job) for job in found.jobs], "next_page": found.next_page_token}


def page(service: TuningStub, query: Query) -> Data:
    job = service.GetJob(pb.GetJobRequest(id=query.number("job")))
    found = service.ListTasks(
        pb.ListTasksRequest(job_id=job.id, page_size=_TASKS_A_PAGE, page_token=query.text("page"))
    )
    tasks = [_task(task) for task in found.tasks]
    stale = _stale(service, [task for task in tasks if task["solver"]])
    for task in tasks:
        task["stale"] = bool(task["solver"]) and (task["key"], task["target"]) in stale
    return {"job": records.job_record(job), "tasks": tasks, "next_page": found.next_page_token}


def _stale(service: TuningStub, tasks: list[Data]) -> set[tuple[str, str]]:
    """The keys and targets for which lookups now get a stale winner."""
    request = pb.ListResultsRequest(needs_retuning=True, page_size=MAX_PAGE_SIZE)
    request.filter.keys.extend({task["key"] for task in tasks})
    request.filter.targets.extend({task["target"] for task in tasks})
    results = service.ListResults(request).results if tasks else []
    return {(result.key, records.name_of(result.target)) for result in results}


def _task(task: pb.Task) -> Data:
    problem = wire.problem_from_proto(task.problem)
    return {
        **records.values(task, "name", "count", "trials", "failure"),
        "problem": str(problem),
        "key": problem.key,
        "target": records.name_of(task.target),
        "state": wire.enum_name(pb.State, task.state),
        "solver": task.winner.choice.solver,
        "microseconds": task.winner.microseconds or task.best_microseconds or None,
        "disturbed": task.winner.disturbed,
    }
