"""Throwaway PostgreSQL and Temporal servers on loopback, and the pytest plugin that lends them."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

START_SECONDS = 60


class MissingError(Exception):
    """A program or a package that a service needs is not installed."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Service:
    """A server with a folder and a port that outlast its restarts. Use it with `with`."""

    stop_signal = signal.SIGKILL

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="loopcap-service-"))
        self.port = free_port()
        self.process = None
        self.options = {"cwd": self.folder, "stdin": subprocess.DEVNULL}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        log = self.folder / "log"
        with log.open("ab") as out:
            self.process = subprocess.Popen(self.command(), stdout=out, stderr=out, **self.options)
        give_up = time.monotonic() + START_SECONDS
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > give_up:
                raise RuntimeError(f"{type(self).__name__} did not start:\n{log.read_text()}")
            time.sleep(0.1)

    def stop(self):
        """Stop as a crash would, with no checkpoint and no goodbye."""
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()

    def restart(self, down_seconds=0):
        self.stop()
        time.sleep(down_seconds)
        self.start()


class Postgres(Service):
    stop_signal = signal.SIGQUIT  # Immediate shutdown, which also ends the server's children.

    def __init__(self, *, fsync=False):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
        initdb = debian[0] if debian else shutil.which("initdb")
        if not initdb or not find_spec("psycopg"):
            raise MissingError("needs PostgreSQL's initdb and loopcap's `postgres` extra")
        super().__init__()
        self.programs, self.fsync = Path(initdb).parent, fsync
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self.folder, "nobody")
            self.options |= {"user": "nobody", "group": self.folder.stat().st_gid}
        # Real databases sort text by a language's rules, which SQLite does not.
        locale = ["--locale=C", "--locale-provider=icu", "--icu-locale=en-US", "--encoding=UTF8"]
        create = [initdb, "data", "--username=loopcap", "--auth=trust", "--no-sync", *locale]
        subprocess.run(create, stdout=subprocess.DEVNULL, check=True, **self.options)

    def command(self):
        settings = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", f"--fsync={self.fsync}"]
        return [self.programs / "postgres", "-D", "data", *settings]

    def is_ready(self):
        import psycopg

        with suppress(psycopg.OperationalError):
            return bool(self.execute("SELECT 1"))
        return False

    def url(self, name):
        return f"postgresql://loopcap@127.0.0.1:{self.port}/{name}"

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def create_database(self, options=""):
        """Return the URL of a new, empty database."""
        name = f"test_{secrets.token_hex(6)}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def drop_database(self, url):
        from loopcap.store.database import Database

        Database.close_all()
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


class Temporal(Service):
    def __init__(self):
        self.program = shutil.which("temporal")
        if not self.program or not find_spec("temporalio"):
            raise MissingError("needs the `temporal` command on PATH and the `temporal` extra")
        super().__init__()
        self.address = f"127.0.0.1:{self.port}"
        quiet = {"HOME": str(self.folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        self.options["env"] = quiet

    def command(self):
        return [
            *(self.program, "server", "start-dev", "--headless", "--db-filename", "temporal.db"),
            *("--ip", "127.0.0.1", "--port", str(self.port)),
            *("--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=OFF"),
            *("--dynamic-config-value", "frontend.enableServerVersionCheck=false"),
        ]

    def is_ready(self):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", self.port)):
                return False
        ask = [self.program, "workflow", "count", "--address", self.address]
        return subprocess.run(ask, capture_output=True, **self.options).returncode == 0


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="run the tests of `db` on Postgres")


def pytest_collection_modifyitems(config, items):
    if config.getoption("postgres"):
        config.hook.pytest_deselected(items=[i for i in items if "db" not in i.fixturenames])
        items[:] = [item for item in items if "db" in item.fixturenames]


def missing(reason):
    """Skip a test that lacks a program. In CI, fail it."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def _lend(kind):
    try:
        service = kind()
    except MissingError as error:
        missing(str(error))
    with service:
        yield service


@pytest.fixture(scope="session")
def postgres():
    yield from _lend(Postgres)


@pytest.fixture(scope="session")
def temporal():
    yield from _lend(Temporal)


@pytest.fixture
def postgres_url(postgres):
    """The URL of an empty Postgres database."""
    url = postgres.create_database()
    yield url
    postgres.drop_database(url)
