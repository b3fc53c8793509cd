"""Fixtures for databases, brokers and servers. With TUNERY_REQUIRE_SERVICES set, a missing program is a failure."""

import importlib.util
import os

import pytest

from tests.fleet.services import Missing, PostgreSQL, RabbitMQ


def installed(service):
    try:
        if not all(map(importlib.util.find_spec, ("celery", "psycopg"))):
            raise Missing("the fleet extra is not installed")
        return service()
    except Missing as missing:
        (pytest.fail if os.environ.get("TUNERY_REQUIRE_SERVICES") else pytest.skip)(str(missing))


@pytest.fixture(scope="session")
def postgresql():
    with installed(PostgreSQL) as service:
        yield service


@pytest.fixture(scope="session")
def rabbitmq():
    with installed(RabbitMQ) as service:
        yield service


@pytest.fixture(params=["sqlite", "postgresql"])
def any_db(request, tmp_path):
    """The location of an empty database of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "tunery.db")
    return request.getfixturevalue("postgresql").create_database()


@pytest.fixture
def start_server(tmp_path):
    """Starts servers in this process, by default on loopback and on one SQLite file. Arguments are `Settings`."""
    from tunery.server import Server, Settings

    servers = []

    def start(**settings):
        servers.append(Server(Settings(**{"db": tmp_path / "tunery.db", **settings})))
        return servers[-1]

    yield start
    for server in servers:
        server.stop(0)


@pytest.fixture
def server(start_server):
    return start_server()
