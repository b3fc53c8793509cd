"""Turns the requests that start jobs into what the store takes, holding them to the limits."""

import dataclasses
from collections.abc import Sequence, Sized

from tunery.primitives import wire
from tunery.primitives.errors import Error, InvalidProblem
from tunery.primitives.problem import Problem
from tunery.primitives.target import Target
from tunery.primitives.wire import InvalidMessage, fields
from tunery.primitives.wire.targets import MAX_THREADS
from tunery.proto import tuning_pb2
from tunery.server.context import Context
from tunery.server.settings import (
    DEFAULT_SECONDS,
    MAX_PROBLEMS_PER_REQUEST,
    MAX_SECONDS,
    MAX_TARGETS_PER_REQUEST,
    MAX_TENSOR_BYTES,
)
from tunery.store import jobs, results, workers
from tunery.store.errors import OverQuota
from tunery.store.paging import MAX_PAGE_SIZE

_MAX_FILTER_VALUES = 100
_MAX_CALLS = 2**62
_MAX_SOLVER_BYTES = 2000  # they go into an index, whose entries PostgreSQL holds to 2704


def at_most(what: str, values: Sized, limit: int) -> None:
    if len(values) > limit:
        raise InvalidMessage(f"{len(values)} {what} in one request are past the limit of {limit}")


def names(what: str, values: Sequence[str], limit: int = _MAX_FILTER_VALUES) -> list[str]:
    at_most(what, values, limit)
    return [fields.name(f"each of the {what}", value) for value in values]


def enum_names(enum: object, values: Sequence[int]) -> list[str]:
    return [wire.enum_name(enum, value) for value in set(values)]


def check_filter(which: tuning_pb2.ResultFilter) -> None:
    names("keys", which.keys, MAX_PROBLEMS_PER_REQUEST)
    names("keys", which.search.keys, MAX_PROBLEMS_PER_REQUEST)
    names("targets", which.targets)
    names("ops", which.ops)
    names("hardware classes", which.hardware_classes)
    names("solvers", which.solvers)
    at_most("directions", which.directions, _MAX_FILTER_VALUES)
    at_most("types", which.types, _MAX_FILTER_VALUES)
    if any(text != fields.one_line(text) for text in (which.text, which.search.text)):
        raise InvalidMessage(f"the text to search for must be one line of at most {fields.MAX_TEXT} characters")


def is_tunable(problem: Problem) -> bool:
    """By any worker."""
    return problem.has_solvers and problem.nbytes <= MAX_TENSOR_BYTES


def tune(context: Context, request: tuning_pb2.TuneRequest, owner: str) -> jobs.Request:
    at_most("problems", request.items, MAX_PROBLEMS_PER_REQUEST)
    if not request.items:
        raise InvalidMessage("a job needs at least one problem")
    problems = [_problem(item, index) for index, item in enumerate(request.items)]
    targets = {offer: _targets(context, request, offer) for offer in dict.fromkeys(each.offer for each in problems)}
    if (count := sum(len(targets[problem.offer]) for problem in problems)) > context.settings.max_queued_tasks:
        raise OverQuota(f"a job of {count} tasks is past the limit of {context.settings.max_queued_tasks}")
    seconds = _seconds(request.seconds) or DEFAULT_SECONDS
    wanted = []
    for index, (item, problem) in enumerate(zip(request.items, problems, strict=True)):
        name = fields.one_line(item.name, fields.MAX_NAME)
        calls = fields.number("count", item.count, 0, _MAX_CALLS) or 1
        budget = _seconds(item.seconds) or seconds
        wanted += [jobs.Wanted(problem, target, budget, index, name, calls) for target in targets[problem.offer]]
    job = _job(context, request, wanted, owner)
    name, solvers = fields.one_line(request.name, fields.MAX_NAME), names("solvers", request.solvers)
    if len("".join(solvers).encode()) > _MAX_SOLVER_BYTES:
        raise InvalidMessage(f"the solvers' names are past the limit of {_MAX_SOLVER_BYTES} bytes in all")
    return dataclasses.replace(job, force=request.force, name=name, solvers=solvers)


def retune(context: Context, request: tuning_pb2.RetuneStaleRequest, owner: str) -> jobs.Request:
    """Takes as many stale winners as one request may name; asking again takes the next."""
    check_filter(request.filter)
    listing = tuning_pb2.ListResultsRequest(
        filter=request.filter, toolchain=request.toolchain, needs_retuning=True, page_size=MAX_PAGE_SIZE
    )
    wanted: list[jobs.Wanted] = []
    while len(wanted) < MAX_PROBLEMS_PER_REQUEST:
        page, listing.page_token = results.list_results(context.database, listing, context.settings.private)
        for result in page:
            seconds = _seconds(request.seconds) or min(result.winner.seconds, MAX_SECONDS) or DEFAULT_SECONDS
            problem, target = wire.problem_from_proto(result.problem), wire.target_from_proto(result.target)
            wanted.append(jobs.Wanted(problem, target, seconds, len(wanted)))
        if not listing.page_token:
            break
    return dataclasses.replace(_job(context, request, wanted, owner), name="retune")


def _job(
    context: Context,
    request: tuning_pb2.TuneRequest | tuning_pb2.RetuneStaleRequest,
    wanted: list[jobs.Wanted],
    owner: str,
) -> jobs.Request:
    background = wire.enum_name(tuning_pb2.Priority, request.priority) == "background"
    return jobs.Request(
        wanted,
        wire.build_from_proto(request.toolchain),
        priority=jobs.BACKGROUND if background else jobs.INTERACTIVE,
        owner=owner,
        request_id=fields.name("request_id", request.request_id, required=False) or None,
        server=context.private_id,
    )


def _seconds(seconds: float) -> float:
    return fields.number("the seconds for a problem", seconds, 0, MAX_SECONDS)


def _problem(item: tuning_pb2.TuneRequest.Item, index: int) -> Problem:
    try:
        problem = wire.problem_from_proto(item.problem)
    except Error as error:
        raise InvalidProblem(f"problem {index + 1}: {error}") from None
    if problem.nbytes > MAX_TENSOR_BYTES:
        raise InvalidProblem(
            f"problem {index + 1} is too large: its tensors take {problem.nbytes:,} bytes, "
            f"and the limit is {MAX_TENSOR_BYTES:,} ({MAX_TENSOR_BYTES >> 30} GiB)"
        )
    return problem.as_request


def _targets(context: Context, request: tuning_pb2.TuneRequest, offer: str) -> list[Target]:
    """Those of the problems with this `offer`. A private server's worker is yet to start, and answers for itself."""
    if offer and request.solvers:
        raise InvalidMessage(f"{offer} is a user's own kernel, which has no solvers to choose from")
    if offer and not context.private_id:
        workers.check_offer(context.database, offer)
    at_most("targets", request.targets, MAX_TARGETS_PER_REQUEST)
    targets = [wire.target_from_proto(target) for target in request.targets]
    classes = request.classes
    if classes.names or classes.all:
        threads = fields.number("threads", classes.threads, 0, MAX_THREADS)
        found = workers.resolve_classes(context.database, names("hardware classes", classes.names), classes.all, offer)
        targets += [Target(hardware, threads or usual, classes.cold_weights) for hardware, usual in found.items()]
    if not targets:
        raise InvalidMessage("a job needs a target or a hardware class")
    if offer:  # its callers know no cold weights
        targets = [dataclasses.replace(target, cold_weights=False) for target in targets]
    return list(dict.fromkeys(targets))
