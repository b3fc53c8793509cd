"""PostgreSQL and RabbitMQ from Debian's packages, each in a temporary directory and on free loopback ports."""

import contextlib
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

PATIENCE_SECONDS = 240


class Missing(Exception):
    """A program or library is not installed."""


def free_port():
    """One from below the range that outgoing connections use, so that it stays free while its server restarts."""
    while True:
        port = 10_000 + secrets.randbelow(22_000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port


def wait_for(condition, what, seconds=PATIENCE_SECONDS):
    """Returns the condition's first true value."""
    deadline, pause = time.monotonic() + seconds, 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value


def tied(command, *options):
    """The command, made to die with the thread that starts it."""
    return ["setpriv", *options, "--pdeathsig=KILL", *map(str, command)]


class _Service:
    def __init__(self, kept_in=None):
        # Not under pytest's directory, which no other user may enter. PostgreSQL refuses to run as root.
        self.directory, self._kept = Path(kept_in or tempfile.mkdtemp(prefix="tunery-service-")), bool(kept_in)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self._process = None
        self._as_user = []
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.directory, nobody.pw_uid, nobody.pw_gid)
            self._as_user = [f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]

    def __enter__(self):
        try:
            self._prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        if not self._kept:
            shutil.rmtree(self.directory, ignore_errors=True)

    def _spawn(self, *command, **environment):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.directory), "LANG": "C.UTF-8", **environment}
        with (self.directory / "output").open("a") as output:
            return subprocess.Popen(
                tied(command, *self._as_user),
                cwd=self.directory,
                env={name: str(value) for name, value in environment.items()},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )

    def _wait_until_ready(self):
        def ready():
            assert self._process.poll() is None, (self.directory / "output").read_text()[-3000:]
            return self._answers()

        wait_for(ready, type(self).__name__)

    def kill(self):
        """Ends it as a crash would."""
        if self._process:
            self._process.send_signal(self._CRASH)
            self._process.wait()
            self._process = None


class PostgreSQL(_Service):
    """`durable=False` skips syncing to disk, which only a power cut would show. `kept_in` outlasts it."""

    _CRASH = signal.SIGQUIT
    PASSWORD = "database-secret"

    def __init__(self, durable=False, kept_in=None):
        programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
        if not programs:
            raise Missing("PostgreSQL is not installed (apt-get install postgresql)")
        super().__init__(kept_in)
        self._programs = programs[-1].parent
        self._durable = durable

    def _prepare(self):
        if (self.directory / "data").exists():
            return
        (self.directory / "password").write_text(self.PASSWORD)
        (self.directory / "password").chmod(0o644)
        options = ["--username=tunery", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        status = self._spawn(self._programs / "initdb", "data", *options).wait()
        assert status == 0, (self.directory / "output").read_text()

    def start(self):
        options = ["--listen_addresses=127.0.0.1", f"--port={self.port}", "--unix_socket_directories="]
        self._process = self._spawn(self._programs / "postgres", "-D", "data", f"--fsync={self._durable}", *options)
        self._wait_until_ready()

    def _answers(self):
        return subprocess.call([self._programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]) == 0

    def url(self, database="postgres"):
        return f"postgresql://tunery:{self.PASSWORD}@127.0.0.1:{self.port}/{database}"

    @contextlib.contextmanager
    def database(self):
        """The URL of an empty one."""
        import psycopg

        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
            yield self.url(name)
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


class RabbitMQ(_Service):
    _CRASH = signal.SIGKILL
    _PROGRAM = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")
    PASSWORD = "broker-secret"
    CONSUMER_TIMEOUT = 8  # seconds, in place of half an hour

    def __init__(self):
        if not self._PROGRAM.exists():
            raise Missing("RabbitMQ is not installed (apt-get install rabbitmq-server)")
        super().__init__()
        self.url = f"amqp://tunery:{self.PASSWORD}@127.0.0.1:{self.port}//"
        self._erlang = {"ERL_EPMD_ADDRESS": "127.0.0.1", "ERL_EPMD_PORT": free_port()}
        self._epmd = None

    def __exit__(self, *_):
        super().__exit__()
        if self._epmd:
            self._epmd.kill()
            self._epmd.wait()

    def _prepare(self):
        settings = {
            "listeners.tcp.1": f"127.0.0.1:{self.port}",
            "distribution.listener.interface": "127.0.0.1",
            "default_user": "tunery",
            "default_pass": self.PASSWORD,
            "consumer_timeout": self.CONSUMER_TIMEOUT * 1000,
        }
        configuration = self.directory / "rabbitmq.conf"
        configuration.write_text("".join(f"{name} = {value}\n" for name, value in settings.items()))
        configuration.chmod(0o644)
        advanced = self.directory / "advanced.config"
        advanced.write_text("[{rabbit, [{channel_tick_interval, 500}]}].\n")  # how often that timeout is checked
        advanced.chmod(0o644)
        # Left to itself, Erlang starts a port mapper that outlives it.
        self._epmd = self._spawn("epmd", **self._erlang)

    def start(self):
        self._process = self._spawn(
            self._PROGRAM,
            RUNNING_UNDER_SYSTEMD="true",  # the script then becomes the broker, rather than its parent
            RABBITMQ_NODENAME="tunery@localhost",
            RABBITMQ_CONF_ENV_FILE=self.directory / "none",
            RABBITMQ_CONFIG_FILE=self.directory / "rabbitmq.conf",
            RABBITMQ_ADVANCED_CONFIG_FILE=self.directory / "advanced.config",
            RABBITMQ_ENABLED_PLUGINS_FILE=self.directory / "plugins",
            RABBITMQ_MNESIA_BASE=self.directory / "data",
            RABBITMQ_LOG_BASE=self.directory / "log",
            RABBITMQ_DIST_PORT=free_port(),
            # Its schedulers would otherwise spin.
            RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="+S 1 +sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false",
            ERL_FLAGS="-kernel inet_dist_use_interface {127,0,0,1}",
            **self._erlang,
        )
        self._wait_until_ready()

    def _answers(self):
        import amqp

        try:
            with amqp.Connection(f"127.0.0.1:{self.port}", "tunery", self.PASSWORD):
                return True
        except (OSError, amqp.AMQPError):
            return False
