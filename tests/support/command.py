"""Runs the real `pilothouse` command, away from the user's own data, cluster and settings."""

import atexit
import base64
import json
import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import zlib
from contextlib import closing, contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path

import psutil
import redis
import requests

from pilothouse.local.programs import cache_folder, program
from pilothouse.reports.wire import queue_name
from pilothouse.testing import eventually
from tests.support import crashes

REPOSITORY = Path(__file__).parents[2]
EXAMPLES = REPOSITORY / "examples"
PILOTHOUSE = Path(sys.executable).with_name("pilothouse")


def closed_port():
    """A port that refuses connections until a server is told to listen on it.

    It stays bound, so the kernel gives it to no other listener or outgoing connection. On Linux a
    server with SO_REUSEADDR can still take it, again and again, because this socket never listens.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    atexit.register(holder.close)
    return holder.getsockname()[1]


def unpacked(body):
    """The body of a Celery message, as Redis holds it."""
    return zlib.decompress(base64.b64decode(body))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Command:
    """One start of `pilothouse ARGUMENTS`, with `home` as its working folder and home for data.

    It leads a session of its own, so that whatever it starts can be found even after it is gone.
    """

    def __init__(self, home, *arguments, env=None, executable=PILOTHOUSE, stdout=None):
        home.mkdir(parents=True, exist_ok=True)
        self.home, self.env = home, env
        self.expected_crashes = set()  # what `crashes.IN_OUTPUT` must find in its output
        number = len(list(home.glob("*.stderr")))
        self._stdout, self._stderr = home / f"{number}.stdout", home / f"{number}.stderr"
        with self._stdout.open("w") as out, self._stderr.open("w") as err:
            self.process = subprocess.Popen(
                [executable, *map(str, arguments)],
                cwd=home,
                env=self._environment() | {name: str(v) for name, v in (env or {}).items()},
                stdin=subprocess.DEVNULL,
                stdout=stdout or out,
                stderr=err,
                start_new_session=True,
            )

    def _environment(self):
        foreign = ("PILOTHOUSE_", "DJANGO_", "KUBE", "PYTHONPATH")
        return {
            name: value for name, value in os.environ.items() if not name.startswith(foreign)
        } | {
            "KUBECONFIG": str(self.home / "no-kubeconfig"),
            "XDG_DATA_HOME": str(self.home / "share"),
            "PILOTHOUSE_CACHE_DIR": str(cache_folder()),
            "PILOTHOUSE_CONDA_CHANNEL": os.environ.get("PILOTHOUSE_CONDA_CHANNEL", ""),
        }

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    @property
    def stdout(self):
        return self._stdout.read_text()

    @property
    def stderr(self):
        return self._stderr.read_text()

    @property
    def output(self):
        return self.stdout + self.stderr

    def wait(self, timeout=90):
        """Its exit status."""
        return self.process.wait(timeout)

    def stop(self, number=signal.SIGTERM):
        """Signal its process group, as a terminal would, and return its exit status."""
        os.killpg(self.process.pid, number)
        return self.wait()

    def processes(self):
        """Every live process that it started, however indirectly."""
        found = []
        for process in psutil.process_iter():
            with suppress(ProcessLookupError):
                in_session = os.getsid(process.pid) == self.process.pid != process.pid
                if in_session and is_alive(process):
                    found.append(process)
        return found

    def child(self, word):
        """Its process with `word` in the program's name or Python module, if there is one."""
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                argv = process.cmdline()
                if word in process.name() or f"dashboard.hosting.{word}" in argv:
                    return process
        return None

    def close(self):
        try:
            if self.process.poll() is None:
                self.stop()
        finally:
            self.process.kill()
            self.process.wait()
            print(self.output)  # pytest shows it if the test failed
        crashed = set(crashes.IN_OUTPUT.findall(self.output))
        assert crashed == self.expected_crashes, "Something crashed in the background"


def run_to_end(home, *arguments, **options):
    """Run a command that should end by itself. The result has `status`, `stdout` and `stderr`."""
    with Command(home, *arguments, **options) as command:
        command.status = command.wait()
    return command


@cache
def migrated_database():
    """The bytes of an SQLite database on which `pilothouse migrate` has just run."""
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        command = run_to_end(Path(folder), "migrate", "--data-dir", data)
        assert command.status == 0, command.output
        return (data / "db.sqlite3").read_bytes()


class Server(Command):
    """`pilothouse run` or `demo`, on a free port, with its data in `home/data`.

        with Server(tmp_path, "demo").serving() as demo:
            demo.results("controllers/")

    A new data folder is given a migrated database, which saves seconds. With `migrates=True`, the
    server has to make the folder and the database itself, as it does for a new user.
    """

    def __init__(self, home, *arguments, kubeconfig=None, migrates=False, **options):
        self.data = home / "data"
        uses_sqlite = "PILOTHOUSE_DATABASE_URL" not in (options.get("env") or {})
        if uses_sqlite and not migrates and not self.data.exists():
            self.data.mkdir(mode=0o700, parents=True)
            (self.data / "db.sqlite3").write_bytes(migrated_database())
        self.kubeconfig = kubeconfig or self.data / "kubeconfig"
        self.url = None
        cluster = ("--kubeconfig", kubeconfig) if kubeconfig else ()
        where = ("--listen", "127.0.0.1:0", "--data-dir", self.data)
        super().__init__(home, *arguments, *cluster, *where, **options)

    def serving(self, *, prepared=True):
        """Wait until the server is running.

        If it serves the dashboard, also wait until its first attempt to migrate the database has
        ended. `prepared=False` skips that second wait.
        """
        try:
            eventually(
                lambda: self.process.poll() is not None or "Pilothouse is running" in self.output,
                timeout=150,
            )
            assert self.process.poll() is None, self.output
            if found := re.search(r"Dashboard:? +(http://[\d.:]+)", self.output):
                self.url = found[1]
            if self.url and prepared:
                eventually(lambda: not self.is_preparing(), timeout=150)
        except BaseException:
            self.close()
            raise
        return self

    def is_preparing(self):
        # A static file is refused during the migration, but served while the database is down.
        answer = self.request("GET", "/static/pilothouse/js/theme.js", token=None)
        return answer.status_code == 503 and "being prepared" in answer.text

    @cached_property
    def token(self):
        return (self.data / "admin.token").read_text().strip()

    def request(self, method, path, *, token=True, **options):
        """`path` is under /api/v1/ unless it starts with a slash. `token=None` is anonymous."""
        token = self.token if token is True else token
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        url = self.url + (path if path.startswith("/") else f"/api/v1/{path}")
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, url, headers=headers, timeout=30, **options)

    def results(self, path, **filters):
        response = self.request("GET", path, params={"page_size": 1000, **filters})
        assert response.status_code == 200, response.text
        return response.json()["results"]

    def manage(self, *arguments):
        """Run another command on its data folder, and return what that printed."""
        command = run_to_end(
            self.home / "commands",
            *arguments,
            "--data-dir",
            self.data,
            env=self.env,
            executable=self.process.args[0],
        )
        assert command.status == 0, command.output
        return command.stdout.strip()

    def login_link(self):
        return re.search(r"http://\S+", self.manage("login-link"))[0]

    def browser(self):
        """A `requests` session that is signed in as the admin."""
        session = requests.Session()
        session.trust_env = False
        link = self.login_link()
        page = session.get(link, timeout=30)
        if page.url == link:
            form = {
                "csrfmiddlewaretoken": re.search(r'csrfmiddlewaretoken" value="(\w+)', page.text)[1]
            }
            page = session.post(link, data=form, timeout=30)
        assert (page.status_code, page.url) == (200, f"{self.url}/"), page.text
        return session

    @contextmanager
    def worker_stopped(self):
        worker = self.child("worker")
        # Stopped inside a transaction, it would lock everyone else out of SQLite.
        with closing(sqlite3.connect(self.data / "db.sqlite3", timeout=30)) as database:
            database.execute("BEGIN IMMEDIATE")
            worker.suspend()
            eventually(lambda: worker.status() == psutil.STATUS_STOPPED)
        try:
            with self._redis() as broker:
                # Redis would hand the next message to the read that the worker left waiting.
                eventually(lambda: broker.info("clients")["blocked_clients"] == 0)
            yield
        finally:
            worker.resume()

    def queued(self):
        """The bodies of the messages that wait in its Redis."""
        with self._redis() as broker:
            messages = broker.lrange(queue_name(), 0, -1)
        return [unpacked(json.loads(message)["body"]) for message in messages]

    def _redis(self):
        return redis.Redis(
            unix_socket_path=self.child("redis-server").net_connections("unix")[0].laddr
        )

    def kubectl(self, *arguments, document=None, check=True):
        result = subprocess.run(
            [
                program("kubectl"),
                f"--kubeconfig={self.kubeconfig}",
                f"--cache-dir={self.home / 'kubectl-cache'}",
                *map(str, arguments),
            ],
            input=json.dumps(document) if document else "",
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert result.returncode == 0 or not check, result.stderr
        return result

    def apply(self, document, *, check=True):
        return self.kubectl("apply", "-f", "-", document=document, check=check)

    def get(self, kind, name, *options):
        """An object in the cluster, or None."""
        found = self.kubectl("get", kind, name, "-o", "json", "--ignore-not-found", *options).stdout
        return json.loads(found) if found else None
