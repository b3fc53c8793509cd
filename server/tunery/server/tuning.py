"""The handlers of the service for users."""

import importlib.metadata
from collections.abc import Iterator

from tunery.primitives import wire
from tunery.primitives.results import Answer
from tunery.primitives.wire import InvalidMessage, fields
from tunery.proto import problems_pb2, results_pb2
from tunery.proto import tuning_pb2 as pb
from tunery.server import requests
from tunery.server.calls import Call
from tunery.server.context import Context, log
from tunery.server.lookups import Lookups
from tunery.server.settings import MAX_PROBLEMS_PER_REQUEST
from tunery.server.tokens import ADMIN, READ, TUNE, Forbidden
from tunery.server.watching import Watchers
from tunery.store import caches, jobs, misses, overview, pairs, progress, results, trials, workers, workloads
from tunery.store.paging import MAX_PAGE_SIZE, Page

SCOPES = {
    **dict.fromkeys(("Tune", "RetuneStale", "CancelJob", "PutCacheEntry"), TUNE),
    **dict.fromkeys(("WatchJob", "GetJob", "ListJobs", "ListTasks", "Lookup", "GetOverview"), READ),
    **dict.fromkeys(("ListResults", "ListTrials", "ListWorkers", "ListMisses"), READ),
    **dict.fromkeys(("PairResults", "GetProblem", "ListWorkloads", "ListCacheEntries"), READ),
    **dict.fromkeys(("ImportResults", "PruneTrials"), ADMIN),
}

_MAX_CACHED_CHARACTERS = 1 << 18


class Tuning:
    def __init__(self, context: Context, lookups: Lookups, watchers: Watchers) -> None:
        self._context = context
        self._database = context.database
        self._lookups = lookups
        self._watchers = watchers

    def Tune(self, request: pb.TuneRequest, call: Call) -> pb.Job:
        return self._start(requests.tune(self._context, request, call.owner))

    def RetuneStale(self, request: pb.RetuneStaleRequest, call: Call) -> pb.Job:
        return self._start(requests.retune(self._context, request, call.owner))

    def _start(self, request: jobs.Request) -> pb.Job:
        job_id = jobs.submit(self._database, request, self._context.settings.max_queued_tasks)
        self._context.work.send()
        log.info("accepted job %d", job_id, extra={"job": job_id, "tasks": len(request.wanted), "owner": request.owner})
        return progress.get_job(self._database, job_id)

    def WatchJob(self, request: pb.WatchJobRequest, call: Call) -> Iterator[pb.JobUpdate]:
        return self._watchers.watch(request.id, call)

    def GetJob(self, request: pb.GetJobRequest, call: Call) -> pb.Job:
        return progress.get_job(self._database, request.id)

    def ListJobs(self, request: pb.ListJobsRequest, call: Call) -> pb.ListJobsResponse:
        page, states = Page(request.page_size, request.page_token), requests.enum_names(pb.State, request.states)
        found, token = progress.list_jobs(self._database, page, states)
        return pb.ListJobsResponse(jobs=found, next_page_token=token)

    def ListTasks(self, request: pb.ListTasksRequest, call: Call) -> pb.ListTasksResponse:
        found, token = progress.list_tasks(self._database, request.job_id, Page(request.page_size, request.page_token))
        return pb.ListTasksResponse(tasks=found, next_page_token=token)

    def CancelJob(self, request: pb.CancelJobRequest, call: Call) -> pb.Job:
        if progress.get_job(self._database, request.id).owner != call.owner and not call.may(ADMIN):
            raise Forbidden(f"job {request.id} belongs to another token; cancelling it takes the scope 'admin'")
        jobs.cancel(self._database, request.id)
        self._context.progress.send()
        log.info("cancelled job %d", request.id, extra={"job": request.id, "owner": call.owner})
        return progress.get_job(self._database, request.id)

    def Lookup(self, request: pb.LookupRequest, call: Call) -> pb.LookupResponse:
        settings = self._context.settings
        tunes = request.tune_misses and settings.miss_seconds and not settings.private and call.may(TUNE)
        return self._lookups.answer(request, call.owner if tunes else None)

    def ListResults(self, request: pb.ListResultsRequest, call: Call) -> pb.ListResultsResponse:
        requests.check_filter(request.filter)
        found, token = results.list_results(self._database, request, self._context.settings.private)
        return pb.ListResultsResponse(results=found, next_page_token=token)

    def PairResults(self, request: pb.PairResultsRequest, call: Call) -> pb.PairResultsResponse:
        requests.check_filter(pb.ResultFilter(keys=request.keys, hardware_classes=request.builds.hardware_classes))
        return pairs.pair_results(self._database, request)

    def GetProblem(self, request: pb.GetProblemRequest, call: Call) -> problems_pb2.Problem:
        return results.get_problem(self._database, fields.name("the key", request.key))

    def ListTrials(self, request: pb.ListTrialsRequest, call: Call) -> pb.ListTrialsResponse:
        which = trials.Filter(
            key=fields.name("the key", request.key, required=False),
            target=wire.target_from_proto(request.target).name if request.HasField("target") else "",
            task_id=request.task_id,
            job_id=request.job_id,
            statuses=requests.enum_names(results_pb2.TrialStatus, request.statuses),
        )
        found, token = trials.list_trials(self._database, Page(request.page_size, request.page_token), which)
        return pb.ListTrialsResponse(trials=found, next_page_token=token)

    def ListWorkers(self, request: pb.ListWorkersRequest, call: Call) -> pb.ListWorkersResponse:
        states = requests.enum_names(results_pb2.WorkerState, request.states)
        classes = requests.names("hardware classes", request.hardware_classes)
        found, token = workers.list_workers(
            self._database, Page(request.page_size, request.page_token), states, classes
        )
        return pb.ListWorkersResponse(workers=found, next_page_token=token)

    def ListMisses(self, request: pb.ListMissesRequest, call: Call) -> pb.ListMissesResponse:
        classes = requests.names("hardware classes", request.hardware_classes)
        key = fields.name("the key", request.key, required=False)
        self._lookups.flush()
        found, token = misses.list_misses(self._database, Page(request.page_size, request.page_token), classes, key)
        return pb.ListMissesResponse(misses=found, next_page_token=token)

    def GetOverview(self, request: pb.GetOverviewRequest, call: Call) -> pb.Overview:
        build = wire.build_from_proto(request.toolchain) if request.HasField("toolchain") else None
        self._lookups.flush()
        found = overview.overview(self._database, build, self._context.private_id, request.skip_counts)
        found.server_version = importlib.metadata.version("tunery")
        return found

    def ListWorkloads(self, request: pb.ListWorkloadsRequest, call: Call) -> pb.ListWorkloadsResponse:
        self._lookups.flush()
        return workloads.list_workloads(self._database, request, self._context.private_id)

    def ImportResults(self, request: pb.ImportResultsRequest, call: Call) -> pb.ImportResultsResponse:
        requests.at_most("results", request.results, MAX_PROBLEMS_PER_REQUEST)
        imported = results.import_results(self._database, [_imported(result) for result in request.results])
        log.info("imported %d results", imported, extra={"results": imported, "owner": call.owner})
        return pb.ImportResultsResponse(imported=imported, skipped=len(request.results) - imported)

    def PruneTrials(self, request: pb.PruneTrialsRequest, call: Call) -> pb.PruneTrialsResponse:
        age = fields.number("older_than_seconds", request.older_than_seconds)
        pruned = trials.prune(self._database, age, dry_run=request.dry_run)
        if not request.dry_run:
            log.info("pruned %d trials", pruned, extra={"trials": pruned, "owner": call.owner})
        return pb.PruneTrialsResponse(trials=pruned)

    def PutCacheEntry(self, request: pb.PutCacheEntryRequest, call: Call) -> pb.PutCacheEntryResponse:
        if len(request.text) > _MAX_CACHED_CHARACTERS or "\0" in request.text:
            raise InvalidMessage(f"a cache entry is a text of at most {_MAX_CACHED_CHARACTERS:,} characters, none NUL")
        cache, key = fields.name("the cache", request.cache), fields.name("the key", request.key)
        caches.put(self._database, cache, key, request.text, call.owner)
        return pb.PutCacheEntryResponse()

    def ListCacheEntries(self, request: pb.ListCacheEntriesRequest, call: Call) -> pb.ListCacheEntriesResponse:
        cache, key = fields.name("the cache", request.cache), fields.name("the key", request.key, required=False)
        most = fields.number("the limit", request.limit, 1, MAX_PAGE_SIZE)
        return pb.ListCacheEntriesResponse(texts=caches.newest(self._database, cache, key, most))


def _imported(result: results_pb2.Result) -> tuple[Answer, results_pb2.Winner]:
    result.winner.DiscardUnknownFields()
    answer = wire.answer_from_result(result)
    result.winner.toolchain.ClearField("solvers")  # a winner has only those of its op, in a field of its own
    return answer, result.winner
