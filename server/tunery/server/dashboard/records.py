"""Messages as the plain data that several pages show."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from tunery.primitives import wire
from tunery.primitives.target import Target
from tunery.proto import results_pb2, tuning_pb2
from tunery.proto.tuning_pb2_grpc import TuningStub
from tunery.reports.comparison import build_name
from tunery.reports.records import answer_record, gflops
from tunery.server.dashboard.commands import Store
from tunery.server.dashboard.query import Data
from tunery.store.paging import MAX_PAGE_SIZE
from tunery.store.standings import MAX_CREDIBLE_GAIN


def result_records(service: TuningStub, results: Sequence[results_pb2.Result]) -> list[Data]:
    """A `standing` is "stale" for just the results that the overview counts so: those that nothing has replaced."""
    waiting = awaiting_retuning(service, (result.key for result in results if result.stale))

    def standing(result: results_pb2.Result) -> str:
        if result.superseded:
            return "superseded"
        if not result.stale:
            return "current"
        return "stale" if waiting.get((result.key, name_of(result.target))) == result.winner else "replaced"

    return [{**result_record(result), "standing": standing(result)} for result in results]


def awaiting_retuning(service: TuningStub, keys: Iterable[str]) -> dict[tuple[str, str], results_pb2.Winner]:
    """The stale winners that lookups still get, by key and target."""
    request = tuning_pb2.ListResultsRequest(needs_retuning=True, page_size=MAX_PAGE_SIZE)
    request.filter.keys.extend(set(keys))
    waiting = {}
    while request.filter.keys:
        found = service.ListResults(request)
        waiting |= {(result.key, name_of(result.target)): result.winner for result in found.results}
        request.page_token = found.next_page_token
        if not request.page_token:
            break
    return waiting


def result_record(result: results_pb2.Result) -> Data:
    answer = wire.answer_from_result(result)
    problem, time = answer.problem, result.winner.microseconds
    gains = {
        "gain_over_default": result.winner.default_microseconds / time or None,
        "gain_over_baseline": result.winner.baseline_microseconds / time or None,
    }
    return {
        **answer_record(answer),
        "key": result.key,
        "hardware": answer.target.hardware.name,
        "build": build_of(result.winner.toolchain),
        "choice": str(answer.choice),
        "flops": problem.flops,
        "bytes": problem.nbytes,
        "gflops": gflops(answer),
        **gains,
        "doubtful": [name for name, gain in gains.items() if gain and (answer.disturbed or gain > MAX_CREDIBLE_GAIN)],
        "measured_at": answer.measured_at,
        "superseded": result.superseded,
    }


def job_record(job: tuning_pb2.Job) -> Data:
    return {
        **values(job, "id", "name", "owner", "total", "queued", "running", "done", "failed", "cancelled"),
        "state": wire.enum_name(tuning_pb2.State, job.state),
        "priority": wire.enum_name(tuning_pb2.Priority, job.priority),
        "created_at": moment(job, "created_at"),
        "ended_at": moment(job, "ended_at"),
        "unserved": [name_of(target) for target in job.unserved],
    }


def place_record(store: Store, target: Target, is_served: bool) -> Data:
    """A target, and where a command for it gets its work done."""
    return {
        "target": target.name,
        **values(target.hardware, "model", "isa"),
        **values(target, "threads", "cold_weights"),
        "embedded": bool(store.home),
        "worker_command": None if is_served else store.worker(target),
    }


def miss_record(miss: tuning_pb2.Miss) -> Data:
    return {
        **values(miss, "key", "count"),
        "problem": str(wire.problem_from_proto(miss.problem)),
        "target": name_of(miss.target),
        "last_at": moment(miss, "last_at"),
    }


def values(message: object, *names: str) -> Data:
    return {name: getattr(message, name) for name in names}


def moment(message: Any, name: str) -> datetime | None:
    return getattr(message, name).ToDatetime(UTC) if message.HasField(name) else None


def name_of(target: results_pb2.Target) -> str:
    return wire.target_from_proto(target).name


def class_of(hardware: results_pb2.Hardware) -> str:
    return wire.hardware_from_proto(hardware).name


def build_of(toolchain: results_pb2.Toolchain) -> str:
    return build_name(wire.toolchain_from_proto(toolchain))
