"""Fixtures for databases, brokers and servers. With TUNERY_REQUIRE_SERVICES set, a missing program is a failure."""

import importlib.util
import os
import shutil
import subprocess

import pytest

from tests.fleet.services import Missing, PostgreSQL, RabbitMQ


def _missing(reason):
    (pytest.fail if os.environ.get("TUNERY_REQUIRE_SERVICES") else pytest.skip)(reason)


def installed(service):
    try:
        if not all(map(importlib.util.find_spec, ("celery", "psycopg"))):
            raise Missing("the fleet extra is not installed")
        return service()
    except Missing as missing:
        _missing(str(missing))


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
        yield str(tmp_path / "tunery.db")
    else:
        with request.getfixturevalue("postgresql").database() as url:
            yield url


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


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1 and its key, as `Settings` names them."""
    if not shutil.which("openssl"):
        _missing("openssl is not installed")
    cert, key = (tmp_path_factory.mktemp("tls") / name for name in ("cert.pem", "key.pem"))
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=tunery"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    return {"tls_cert": cert, "tls_key": key}


@pytest.fixture
def server(start_server):
    return start_server()
