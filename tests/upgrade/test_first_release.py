"""What tunery 0.1.0 stored and said, as `write_fixtures.py` recorded it, against today's code."""

import base64
import contextlib
import copy
import io
import os
import sqlite3
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import grpc
import pytest
import sqlalchemy
from alembic import command
from google.protobuf import json_format, message_factory

import tunery
from tests.client.answers import matmul
from tests.fleet.services import free_port
from tests.store.conftest import Store
from tunery.client import client as client_module
from tunery.native import registry
from tunery.primitives import builds, wire
from tunery.proto import dispatch_pb2, tuning_pb2, tuning_pb2_grpc
from tunery.store import migrations, tables
from tunery.store.database import Database

RELEASE = "eb822d2"
FIXTURES = Path(__file__).with_name("0.1.0")
WINNERS = tunery.read_bundle(FIXTURES / "bundle.json")
TARGET, TOOLCHAIN = WINNERS[0].target, WINNERS[0].toolchain
SOUND = [answer for answer in WINNERS if not answer.disturbed]
_METHODS = {
    method.name: method
    for module in (tuning_pb2, dispatch_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


def restore(dump, path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript((FIXTURES / dump).read_text())


def rows_of(connection, schema):
    """Of the release's tables and columns."""
    chosen = (table for table in schema.sorted_tables if table.name != "alembic_version")
    return {table.name: connection.execute(table.select().order_by(*table.primary_key)).all() for table in chosen}


@pytest.fixture
def released_db(any_db, tmp_path):
    """The location of the release's database, with its schema and its rows."""
    path = tmp_path / "released.db" if "://" in any_db else any_db
    restore("database.sql", path)
    schema = sqlalchemy.MetaData()
    with sqlalchemy.create_engine(f"sqlite:///{path}", poolclass=sqlalchemy.NullPool).connect() as connection:
        schema.reflect(connection)
        rows = rows_of(connection, schema)
    if path != any_db:
        url = sqlalchemy.make_url(any_db).set(drivername="postgresql+psycopg")
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
            command.upgrade(migrations.configuration(connection), "0001")
            for name, some in rows.items():
                if some:
                    connection.execute(schema.tables[name].insert(), [row._asdict() for row in some])
            for name in ("jobs", "tasks", "results"):
                connection.exec_driver_sql(f"SELECT setval('{name}_id_seq', max(id)) FROM {name}")
    return any_db, schema, rows


@pytest.fixture
def become(monkeypatch):
    """Makes this process the release's machine, with the release's solvers at the given revisions."""
    today, local_build = dict(registry._SOLVERS), registry.local_build

    def with_its_compiler(device):
        build = local_build(device)
        return replace(build, toolchain=replace(TOOLCHAIN, solver_set=build.toolchain.solver_set))

    def become(**revisions):
        solvers = {entry.id: copy.copy(today[entry.id]) for entry in builds.FIRST_CPU_SOLVERS}
        for solver in solvers.values():
            solver.revision = revisions.get(solver.id, 1)
        monkeypatch.setattr(registry, "_SOLVERS", solvers)
        monkeypatch.setattr(client_module, "_local_target", lambda *_: TARGET)
        monkeypatch.setattr(client_module, "local_build", with_its_compiler)

    return become


def stale_ones(answers):
    """Their ops. Each answer must be the stored winner still."""
    assert [(answer.choice, answer.microseconds) for answer in answers] == [(w.choice, w.microseconds) for w in SOUND]
    return [answer.problem.op for answer in answers if answer.match != "exact"]


def assert_staleness_is_per_solver(become, ask):
    for revisions, stale in [
        ({}, []),
        ({"softmax_rows": 2}, ["softmax"]),
        ({"depthwise": 2, "pool": 2}, []),  # depthwise takes convolutions, but not these
        ({"direct": 2}, ["conv", "conv", "matmul"]),
    ]:
        become(**revisions)
        assert stale_ones(ask()) == stale, revisions


def look_up(**options):
    with tunery.Client(timeout=200, tune_misses=False, **options) as client:
        return client.lookup_many(answer.problem for answer in SOUND)


def test_the_table_of_its_solvers_gives_the_digest_that_it_stored():
    assert builds.solver_set_of(builds.FIRST_CPU_SOLVERS) == TOOLCHAIN.solver_set


def test_its_database_opens_whole_and_its_unfinished_job_goes_on(released_db):
    location, schema, rows = released_db
    with Database(location) as database:
        with database.read() as connection:
            assert rows_of(connection, schema) == rows
            assert connection.scalar(sqlalchemy.select(sqlalchemy.func.count()).where(tables.results.c.disturbed)) == 1
        store = Store(database)
        assert sorted(map(wire.answer_from_result, store.results()), key=str) == sorted(WINNERS, key=str)
        later = builds.Build(replace(TOOLCHAIN, solver_set="later"), builds.FIRST_CPU_SOLVERS[:-1])
        job = store.submit(*(answer.problem for answer in WINNERS), target=TARGET, toolchain=later, seconds=0.01)
        assert [task.HasField("winner") for task in store.tasks(job)] == [not each.disturbed for each in WINNERS]
        unfinished = rows["jobs"][-1].id
        store.finish(store.claim(store.worker(TARGET, TOOLCHAIN)))
        assert store.state(unfinished) == "done"


def test_its_stored_winners_go_stale_one_solver_at_a_time(become, start_server, tmp_path):
    restore("database.sql", tmp_path / "tunery.db")
    address = start_server().address

    def listed():
        with tunery.Client(address) as client:
            by_problem = {answer.problem: answer for answer in client.results()}
        return [by_problem[answer.problem] for answer in SOUND]

    assert_staleness_is_per_solver(become, lambda: look_up(server=address))
    assert_staleness_is_per_solver(become, listed)


def test_so_do_those_of_its_bundle(become):
    assert_staleness_is_per_solver(become, lambda: look_up(bundle=FIXTURES / "bundle.json"))


@pytest.mark.filterwarnings("ignore:.*using cached answers")
def test_so_do_those_of_its_cache(become, tunery_home):
    path, absent = tunery_home / "cache" / "answers-v1.sqlite", f"127.0.0.1:{free_port()}"
    path.parent.mkdir(parents=True)
    restore("cache.sql", path)
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE answers SET server = ?", [absent])
    assert_staleness_is_per_solver(become, lambda: look_up(server=absent))


def test_todays_solvers_still_serve_its_winners(monkeypatch):
    monkeypatch.setattr(client_module, "_local_target", lambda *_: TARGET)
    answers = look_up(bundle=FIXTURES / "bundle.json")
    assert [(answer.choice, answer.microseconds) for answer in answers] == [(w.choice, w.microseconds) for w in SOUND]


def test_its_client_is_shown_only_the_problems_that_it_can_read(server):
    later = [tunery.GroupNorm(shape=(1, 4, 5), groups=2), matmul(weights_type="bf16"), matmul(weights_type="f16")]
    later += [matmul(weights_type="s4"), *tunery.parse("--concat --stag=acbd:acbd --axis=2 2x4x3x8:2x4x5x8")]
    answers = [replace(WINNERS[0], problem=problem, layouts={}) for problem in (matmul(), *later)]
    with tunery.Client(server.address) as client:
        client.import_answers(answers)
        assert len(list(client.results())) == len(answers)
    request = tuning_pb2.ListResultsRequest(toolchain=wire.toolchain_to_proto(TOOLCHAIN))
    with grpc.insecure_channel(server.address) as channel:
        listed = tuning_pb2_grpc.TuningStub(channel).ListResults(request).results
    assert [result.key for result in listed] == [matmul().key]


def without_clocks(value):
    if isinstance(value, dict):
        return {name: without_clocks(each) for name, each in value.items() if not name.endswith(("At", "edSeconds"))}
    return list(map(without_clocks, value)) if isinstance(value, list) else value


def test_the_calls_of_its_client_and_worker_get_the_replies_that_they_got(server):
    with grpc.insecure_channel(server.address) as channel:
        for line in (FIXTURES / "calls.txt").read_text().splitlines():
            name, request, reply = line.split(" ")
            method = _METHODS[name]
            call = channel.unary_unary(f"/{method.containing_service.full_name}/{name}")
            replies = call(base64.b64decode(request), timeout=200), base64.b64decode(reply)
            parse = message_factory.GetMessageClass(method.output_type).FromString
            today, then = (without_clocks(json_format.MessageToDict(parse(each))) for each in replies)
            assert today == then, name


_ITS_CLIENT = """
import sys, types
sys.modules["tunery.native._core"] = types.SimpleNamespace(
    COMPILER="{0.compiler}", COMPILER_VERSION="{0.compiler_version}", Packed=None, Program=None
)
import tunery, tunery.client.client
address, bundle = sys.argv[1:]
winners = [answer for answer in tunery.read_bundle(bundle) if not answer.disturbed]
tunery.client.client._local_target = lambda *_: winners[0].target
with tunery.Client(address, timeout=200) as client:
    problems = [answer.problem for answer in winners]
    assert client.import_answers(winners) == len(winners)
    assert client.lookup_many(problems) == client.tune(problems, seconds=0.01).wait() == winners
    assert sorted(client.results(), key=str) == sorted(winners, key=str) and not hasattr(winners[0], "solvers")
    job = client.tune(problems, force=True)
    job.cancel()
    print(*(status.state for status in client.jobs()))
"""


def test_its_own_client_works_with_todays_server(server, tmp_path):
    """It runs no kernel here, so a few constants stand in for its C++ module."""
    git = ["git", "-C", Path(__file__).parents[2], "archive", RELEASE, "client", "native/tunery", "proto"]
    try:
        archive = subprocess.run(git, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this checkout lacks the release's commit")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        for member in files:
            if member.isfile():
                path = tmp_path / "release" / member.name.partition("/")[2]
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(files.extractfile(member).read())
    # Without `site`, an editable install cannot put today's code first.
    program = [sys.executable, "-S", "-c", _ITS_CLIENT.format(TOOLCHAIN), server.address, FIXTURES / "bundle.json"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path / "release"), *sys.path])}
    assert subprocess.check_output(program, env=environment, text=True).split() == ["cancelled", "done"]
