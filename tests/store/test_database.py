import functools
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy
from alembic import command
from alembic.script import ScriptDirectory

from tests.fleet.services import free_port, wait_for
from tests.proto.samples import matmul
from tests.server.peers import result, trial
from tests.store.conftest import Store
from tunery.primitives.errors import Error
from tunery.store import migrations, trials
from tunery.store.database import Database
from tunery.store.errors import Conflict, StoreDamaged, StoreFull, StoreUnavailable
from tunery.store.tables import SCHEMA_REVISION


@pytest.mark.filterwarnings("ignore:.*expression", "ignore:.*approximate signature")
def test_the_migrations_build_the_schema_that_the_code_expects(store):
    with store.database.read() as connection:
        configuration = migrations.configuration(connection)
        assert ScriptDirectory.from_config(configuration).get_current_head() == SCHEMA_REVISION
        command.check(configuration)


def test_a_later_schema_is_refused_with_advice(store, any_db):
    with store.database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Conflict, match="upgrade tunery"):
        Database(any_db)


def test_programs_may_create_a_database_together(any_db):
    opening = f"from tunery.store.database import Database; Database({any_db!r})"
    with ThreadPoolExecutor() as threads:
        assert set(threads.map(subprocess.call, [[sys.executable, "-c", opening]] * 2)) == {0}


def test_a_server_on_a_current_schema_imports_nothing_slow(tmp_path):
    Database(tmp_path / "db").close()
    program = f"""
import sys
from tunery.server import Server, Settings
Server(Settings(db={str(tmp_path / "db")!r})).stop()
print(*sorted({{"alembic", "celery", "psycopg", "prometheus_client"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_a_path_may_hold_any_character(tmp_path):
    path = tmp_path / "new dir?x=%41#é" / "a:b.db"
    Database(path).close()
    assert path.exists()


def test_other_files_are_left_as_they_are(tmp_path):
    (tmp_path / "notes").write_text("not a database, but long enough to be read as one " * 10)
    with pytest.raises(StoreUnavailable, match="not a database"):
        Database(tmp_path / "notes")
    with pytest.raises(StoreUnavailable, match="cannot use"):
        Database(tmp_path / "notes" / "db")
    sqlite3.connect(tmp_path / "theirs").execute("CREATE TABLE jobs (x)").connection.close()
    with pytest.raises(Conflict, match="not tunery's"):
        Database(tmp_path / "theirs")


@pytest.mark.parametrize(
    "location",
    [
        "mysql://me:hunter2@127.0.0.1/db",
        "postgresql://me:hunter2@127.0.0.1:port/db",
        "postgresql://me:a@hunter2@127.0.0.1/db",
        "postgresql://me:hunter2@127.0.0.1:{port}/db",
        "postgresql://me@127.0.0.1:{port}/db?password=hunter2",
        "sqlite://",
        "",
    ],
)
def test_a_bad_location_gets_one_line_without_the_password(location):
    with pytest.raises(Error) as raised:
        Database(location.format(port=free_port()))
    assert "hunter2" not in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_full_database_says_so_stays_whole_and_works_again_with_room(tmp_path):
    with Database(tmp_path / "db") as database:
        store = Store(database)
        store.submit(matmul())
        assignment = store.claim(store.worker())
        with database.read() as connection:
            connection.exec_driver_sql("PRAGMA max_page_count = 80")
        acknowledged = 0
        with pytest.raises(StoreFull, match=r"disk .* is full: free some space"):
            while acknowledged < 10**5:
                trials.report(database, assignment.lease, acknowledged, [trial()] * 100)
                acknowledged += 100
        with database.read() as connection:
            assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
            assert connection.scalar(sqlalchemy.text("SELECT count(*) FROM trials")) == acknowledged > 0
            connection.exec_driver_sql("PRAGMA max_page_count = 100000")
        assert store.finish(assignment, first=acknowledged)


def spoil_pages(content):
    return content[:8192] + b"\xff" * (len(content) - 8192)


def spoil_text(content):
    return content.replace(b" gcc 12", b" \xff\xff\xff 12").replace(matmul().key.encode(), b"\xff" * len(matmul().key))


@pytest.mark.parametrize("spoil", [spoil_pages, spoil_text, lambda content: content[: len(content) // 2]])
def test_a_damaged_file_is_named_as_such(tmp_path, spoil):
    path = tmp_path / "db"
    with Database(path) as database:
        Store(database).add(result(matmul()))
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(StoreDamaged, match=r"damaged on disk .* move it away"), Database(path) as database:
        Store(database).results()


def test_a_pooled_connection_that_died_is_replaced_unnoticed(postgresql):
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"
    with postgresql.database() as url, Database(url) as database:
        Store(database).add(result(matmul()))
        with Database(url) as administrator, administrator.read() as connection:
            assert connection.exec_driver_sql(f"SELECT pg_terminate_backend(pid, 60000) {others}").scalar()
        assert len(Store(database).results()) == 1


def test_changes_that_wait_together_commit_together_and_a_fault_spoils_only_its_own(tmp_path):
    with Database(tmp_path / "db") as database, ThreadPoolExecutor(8) as threads:
        with database.write() as connection:
            connection.exec_driver_sql("CREATE TABLE numbers (n INTEGER PRIMARY KEY)")

        def add_together(*numbers):
            """Returns each one's connection, which is that of its transaction, or its error."""
            busy, release = threading.Event(), threading.Event()
            threads.submit(database.change, lambda _: (busy.set(), release.wait()))
            busy.wait()
            adding = [threads.submit(database.change, functools.partial(add, number)) for number in numbers]
            try:
                wait_for(lambda: database._groups._waiting.qsize() == len(numbers), "all to wait")
            finally:
                release.set()
            return [each.exception() or each.result() for each in adding]

        def add(number, connection):
            connection.exec_driver_sql("INSERT INTO numbers VALUES (?)", (number,))
            return connection

        assert len(set(add_together(1, 2, 3))) == 1
        faults = [isinstance(outcome, sqlalchemy.exc.IntegrityError) for outcome in add_together(4, 2, 5)]
        assert faults == [False, True, False]
        with database.read() as connection:
            assert connection.exec_driver_sql("SELECT n FROM numbers").scalars().all() == [1, 2, 3, 4, 5]
