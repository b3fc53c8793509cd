"""Messages as the plain data that several pages show."""

from datetime import UTC, datetime
from typing import Any

from tunery.primitives import wire
from tunery.primitives.target import Target
from tunery.proto import results_pb2, tuning_pb2
from tunery.reports.comparison import build_name
from tunery.reports.records import answer_record, gflops
from tunery.server.dashboard.commands import Store
from tunery.server.dashboard.query import Data
from tunery.store.standings import MAX_CREDIBLE_GAIN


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
        "standing": _standing(result),
    }


def _standing(result: results_pb2.Result) -> str:
    """The overview counts the "current" ones as tuned, and the "stale" ones as stale."""
    if result.superseded:
        return "restricted" if result.winner.restricted else "superseded"
    return "replaced" if result.replaced else "stale" if result.stale else "current"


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
