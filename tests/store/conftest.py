"""The contract suite: every test that takes `store` runs on SQLite and on PostgreSQL."""

import pytest
import sqlalchemy

from tests.proto.samples import TARGET, TOOLCHAIN
from tests.server import peers
from tunery.primitives import wire
from tunery.proto.tuning_pb2 import ListResultsRequest, State
from tunery.store import assignments, endings, jobs, leases, progress, results, trials, workers
from tunery.store.database import Database
from tunery.store.paging import Page

LONG = 3600


class Store:
    """The store's functions with the arguments that most tests do not care about filled in."""

    def __init__(self, database):
        self.database = database

    def submit(self, *problems, target=TARGET, toolchain=TOOLCHAIN, seconds=3.0, quota=1000, **fields):
        wanted = [jobs.Wanted(problem, target, seconds, item) for item, problem in enumerate(problems)]
        return jobs.submit(self.database, jobs.Request(wanted, peers.as_build(toolchain), **fields), quota)

    def worker(self, *args, patience=LONG, server=None, **fields):
        message = peers.worker_message(*args, **fields)
        workers.announce(self.database, message, patience, server)
        return message.id

    def claim(self, worker, lease_seconds=LONG):
        claim = leases.claim(self.database, worker, lease_seconds)
        return claim and assignments.assignment_of(self.database, claim)

    def finish(self, assignment, tile=1, first=0, **fields):
        trials.report(self.database, assignment.lease, first, [peers.trial(tile, finalist=True)])
        return endings.finish(self.database, assignment.lease, peers.winner(tile, **fields))

    def tune(self, problem, worker, tile=1, **fields):
        job = self.submit(problem, **fields)
        assert self.finish(self.claim(worker), tile)
        return job

    def add(self, *some):
        return results.import_results(self.database, [(wire.answer_from_result(each), each.winner) for each in some])

    def state(self, job):
        return wire.enum_name(State, progress.get_job(self.database, job).state)

    def tasks(self, job):
        return progress.list_tasks(self.database, job, Page(1000))[0]

    def trials(self, **which):
        return trials.list_trials(self.database, Page(1000), trials.Filter(**which))[0]

    def results(self, **fields):
        return results.list_results(self.database, ListResultsRequest(**fields))[0]


def _as_sqlite_before_3_35(_connection, _cursor, statement, *_):
    assert "RETURNING" not in statement


@pytest.fixture
def store(any_db):
    with Database(any_db) as database:
        if database.path:
            sqlalchemy.event.listen(database._engine, "before_cursor_execute", _as_sqlite_before_3_35)
        yield Store(database)
