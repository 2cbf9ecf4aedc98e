"""A private PostgreSQL for tests and benchmarks, from the programs installed on this machine.

`python -m tests.support.postgres COMMAND...` runs COMMAND with PILOTHOUSE_TEST_DATABASE_URL set.
"""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg

from pilothouse.inputs.errors import StartupError
from pilothouse.local.process import Service, Supervised
from tests.support.command import closed_port


def programs_folder():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = debian[-1] if debian else shutil.which("initdb")
    if not found:
        raise StartupError("PostgreSQL is not installed. On Debian: apt-get install postgresql")
    return Path(found).resolve().parent


class PostgresServer(Service):
    """Listens on loopback, dies with this process, and loses its data when the block ends.

    with PostgresServer(shared_buffers="256MB") as postgres:  # any of PostgreSQL's settings
        postgres.url

    Given a folder to `keep`, it leaves its data there, and starts from what it left before.
    """

    def __init__(self, *, keep=None, **settings):
        self.port = closed_port()
        self._keep = keep
        self._made = keep and (keep / "data").exists()
        self._password = (keep / "password").read_text() if self._made else secrets.token_hex(16)
        self.url = self.url_of("postgres")
        self._settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            **settings,
        }
        self._folder = self.process = None

    def url_of(self, database, *, port=None):
        return f"postgres://pilothouse:{self._password}@127.0.0.1:{port or self.port}/{database}"

    def create_database(self, name):
        """Make an empty database, and return its URL."""
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f'CREATE DATABASE "{name}"')
        return self.url_of(name)

    def launch(self):
        programs = programs_folder()
        # Not in pytest's folders or TMPDIR, which only their owner may be able to enter.
        folder = self._keep or Path(tempfile.mkdtemp(prefix="pilothouse-postgres-", dir="/tmp"))
        self._folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / "password").write_text(self._password)
        as_owner = _unprivileged(folder)
        if not self._made:
            self._initdb([*as_owner, programs / "initdb"])
        options = [f"--{name}={value}" for name, value in self._settings.items()]
        argv = [*as_owner, programs / "postgres", "-D", "data", *options]
        self.process = Supervised("postgres", argv, log=folder / "postgres.log", cwd=folder)
        self.process.start()

    def _initdb(self, command):
        made = subprocess.run(
            [
                *command,
                *("--pgdata=data", "--username=pilothouse", "--pwfile=password"),
                *("--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"),
            ],
            cwd=self._folder,
            capture_output=True,
            text=True,
        )
        if made.returncode:
            raise StartupError(f"initdb failed:\n{made.stderr}")

    def wait_ready(self):
        self.process.wait_until(self._answers)

    def stop_server(self):
        """Shut it down, cutting off its clients, and keep the data."""
        if self.process and self.process.pid:
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, signal.SIGINT)  # SIGTERM alone waits for the clients
            self.process.stop(grace=60)

    def start_server(self):
        self.process.start()
        self.wait_ready()

    def stop(self):
        self.stop_server()
        if self._folder and not self._keep:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url, connect_timeout=5):
            return True
        return False


def _unprivileged(folder):
    """The words to put before a command, since PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return []
    nobody = pwd.getpwnam("nobody")
    for path in (folder, *folder.iterdir()):
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return ["setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]


def close_pool():
    """Or its connections would keep the test database from being dropped."""
    from django.db import connection

    for pool in getattr(connection, "_connection_pools", {}).values():
        pool.close()
    getattr(connection, "_connection_pools", {}).clear()


if __name__ == "__main__":
    try:
        with PostgresServer(fsync="off") as postgres:
            environment = os.environ | {"PILOTHOUSE_TEST_DATABASE_URL": postgres.url}
            sys.exit(subprocess.call(sys.argv[1:], env=environment))
    except StartupError as error:
        sys.exit(str(error))
