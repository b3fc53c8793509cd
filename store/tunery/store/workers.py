"""The workers that have announced themselves, and what follows from them: which targets and builds are served."""

import collections
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, case, exists, func, select, update

from tunery.primitives import wire
from tunery.primitives.builds import USERS_SOLVER_SET, Build
from tunery.primitives.target import Hardware
from tunery.proto.results_pb2 import Worker, WorkerState
from tunery.store.catalog import Catalog, in_classes
from tunery.store.database import Database
from tunery.store.errors import Conflict, NotFound
from tunery.store.paging import Page
from tunery.store.sql import NOW, insert_new, timestamp
from tunery.store.tables import offers, tasks, workers

LIVE, DRAINING, STOPPED, LOST = "live", "draining", "stopped", "lost"

IS_LIVE = (workers.c.state == LIVE) & (workers.c.lost_at > NOW)
IN_FLEET = workers.c.server.is_(None)
_STATE = case(((workers.c.state != STOPPED) & (workers.c.lost_at <= NOW), LOST), else_=workers.c.state)
_NAMED_OFFERS = 10
_FIXED = ("host", "hardware", "threads", "build")
_HEARD = (
    update(workers)
    .where(workers.c.id == bindparam("worker"), *(workers.c[name] == bindparam(f"its_{name}") for name in _FIXED))
    .values(seen_at=NOW, lost_at=NOW + bindparam("patience"))
)


class Live(NamedTuple):
    hardware: str
    threads: int
    build: Build
    offers: Collection[str] = ()


def is_users(build: ColumnElement[str]) -> ColumnElement[bool]:
    """Whether a worker, task or result is for a user's own kernel. Such a worker is a caller, and serves nobody."""
    return build.like(f"{USERS_SOLVER_SET} %")


def announce(database: Database, worker: Worker, patience: float, server: str | None = None) -> None:
    """The worker counts as lost after `patience` seconds of silence. `server` is the private one that it is for."""
    build = wire.build_from_proto(worker.toolchain)
    hardware = wire.hardware_from_proto(worker.hardware).name
    fixed = {"host": worker.host, "hardware": hardware, "threads": worker.threads, "build": build.name}
    changing = {
        "name": worker.name or worker.host,
        "state": wire.enum_name(WorkerState, worker.state) or LIVE,
        "message": worker.SerializeToString(),
    }
    heard = {"worker": worker.id, "patience": patience, **{f"its_{name}": fixed[name] for name in _FIXED}, **changing}
    if database.change_rows(_HEARD, heard):
        return
    with database.write() as connection:
        Catalog(some_toolchains=[build.toolchain]).store(connection)
        times = dict.fromkeys(("started_at", "seen_at", "lost_at"), connection.scalar(select(NOW)))
        first = {"id": worker.id, "server": server, "lists_solvers": bool(build.solvers)}
        insert_new(connection, workers, [{**first, **fixed, **changing, **times}])
        insert_new(connection, offers, [{"name": name, "worker_id": worker.id} for name in worker.offers])
        if not connection.execute(_HEARD, heard).rowcount:
            raise Conflict(f"the id {worker.id} belongs to a worker with another host, class, thread count or build")


def list_workers(
    database: Database, page: Page, states: Sequence[str] = (), classes: Sequence[str] = ()
) -> tuple[list[Worker], str]:
    query = (
        select(workers, _STATE.label("current_state"), tasks.c.id.label("task_id"))
        .outerjoin(tasks, tasks.c.worker_id == workers.c.id)
        .where(in_classes(workers.c.hardware, classes), *([_STATE.in_(states)] if states else []))
        .where(~is_users(workers.c.build))
        .order_by(workers.c.started_at.desc(), workers.c.id)
    )
    with database.read() as connection:
        rows, token = page.offset(connection, query)
    found = [Worker.FromString(row.message) for row in rows]
    for worker, row in zip(found, rows, strict=True):
        state, started, seen = wire.enum_number(WorkerState, row.current_state), row.started_at, row.seen_at
        worker.MergeFrom(
            Worker(
                name=row.name, state=state, started_at=timestamp(started), seen_at=timestamp(seen), task_id=row.task_id
            )
        )
    return found, token


def live(connection: Connection, server: str | None = None) -> list[Live]:
    """The fleet's live workers and those of the private `server`, the newest first."""
    query = select(*workers.c["hardware", "threads", "message"]).where(IS_LIVE, IN_FLEET | (workers.c.server == server))
    rows = connection.execute(query.order_by(workers.c.started_at.desc()))
    found = [(hardware, threads, Worker.FromString(message)) for hardware, threads, message in rows]
    return [
        Live(hardware, threads, wire.build_from_proto(each.toolchain), each.offers) for hardware, threads, each in found
    ]


def build_in(message: bytes) -> Build:
    """Of a stored worker."""
    return wire.build_from_proto(Worker.FromString(message).toolchain)


def newest_builds(connection: Connection) -> dict[str, Build]:
    """For each hardware class, that of the last worker to start."""
    starts = select(workers.c.hardware, func.max(workers.c.started_at).label("at")).where(~is_users(workers.c.build))
    last = starts.group_by(workers.c.hardware).subquery()
    is_last = (workers.c.hardware == last.c.hardware) & (workers.c.started_at == last.c.at)
    rows = connection.execute(
        select(workers.c.hardware, workers.c.message).join(last, is_last & ~is_users(workers.c.build))
    )
    return {hardware: build_in(message) for hardware, message in rows}


def serving(some: Iterable[Live], hardware: str, threads: int, offer: str = "") -> list[Live]:
    fitting = (worker for worker in some if worker.hardware == hardware and worker.threads >= threads)
    return [worker for worker in fitting if not offer or offer in worker.offers]


def current_build(fleet: Iterable[Live], hardware: str, threads: int, asked: Build) -> Build:
    """The build that tuning would measure with: the caller's, unless only workers of other builds can do it."""
    builds = [worker.build for worker in serving(fleet, hardware, threads)]
    return asked if not builds or any(build.name == asked.name for build in builds) else builds[0]


def check_offer(database: Database, offer: str) -> None:
    """Raises NotFound unless a worker of the fleet has offered the kernel, now or earlier."""
    offered = select(offers.c.name).join(workers).where(IN_FLEET).distinct()
    with database.read() as connection:
        if not connection.scalar(offered.where(offers.c.name == offer)):
            known = ", ".join(connection.scalars(offered.order_by(offers.c.name).limit(_NAMED_OFFERS)))
            raise NotFound(f"no worker has a package that offers the kernel {offer}; offered: {known or 'none'}")


def resolve_classes(database: Database, names: Sequence[str], every_live: bool, offer: str = "") -> dict[Hardware, int]:
    """The named classes, each with the commonest thread count of its live workers, or else of all it has had.

    With an `offer`, only the workers that have that kernel count.
    """
    query = select(workers.c.hardware, workers.c.threads, workers.c.message, IS_LIVE.label("live"))
    query = query.where(IN_FLEET, ~is_users(workers.c.build))
    if offer:
        query = query.where(exists().where(offers.c.name == offer, offers.c.worker_id == workers.c.id))
    by_class, having = collections.defaultdict(list), f" that offers {offer}" if offer else ""
    with database.read() as connection:
        for row in connection.execute(query.order_by(workers.c.hardware, workers.c.threads.desc())):
            by_class[row.hardware].append(row)
    chosen = [_one_class(name, list(by_class), having) for name in names]
    chosen += [name for name, rows in by_class.items() if every_live and any(row.live for row in rows)]
    if every_live and not chosen:
        raise Conflict(f"no hardware class has a live worker{having}")
    resolved = {}
    for name in chosen:
        rows = [row for row in by_class[name] if row.live] or by_class[name]
        hardware = wire.hardware_from_proto(Worker.FromString(rows[0].message).hardware)
        resolved[hardware] = collections.Counter(row.threads for row in rows).most_common(1)[0][0]
    return resolved


def _one_class(name: str, known: list[str], having: str) -> str:
    matches = [name] if name in known else [full for full in known if full.startswith(name.lower())]
    if not matches:
        raise NotFound(f"no worker of the class {name!r}{having} has registered; known: {', '.join(known) or 'none'}")
    if len(matches) > 1:
        raise wire.InvalidMessage(f"{name!r} is the start of several hardware classes: {', '.join(matches)}")
    return matches[0]
