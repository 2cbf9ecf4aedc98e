"""What the drills are run against: a fleet of separate processes, and the embedded default."""

import base64
import os
import re
import secrets
import signal
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psycopg
import redis

from pilothouse.client.blocking import connect
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.kind import Kind
from pilothouse.local.control_plane import ControlPlane
from pilothouse.local.process import Supervised
from pilothouse.local.programs import program
from pilothouse.webhook.issuing import self_signed
from tests.drills.relay import Relay
from tests.drills.waiting import until
from tests.support.command import EXAMPLES, Server, closed_port
from tests.support.postgres import PostgresServer

OPERATOR = (Path(__file__).with_name("tallied.py"), "--apply", EXAMPLES / "widget/crd.yaml")


class Installation(ExitStack):
    """Once entered, it has a `web` server, a `tally` file and a `client` for its cluster."""

    replicas = 1

    def __init__(self, home):
        super().__init__()
        self.home = home
        self.tally = home / "tally.jsonl"
        self.tally.touch()

    def __enter__(self):
        try:
            self._start()
            self.wait_until_idle()
        except BaseException:
            self.close()
            raise
        return self

    def wait_until_idle(self):
        """Until every manager reports, one leads, and nothing waits to be run or stored."""

        def idle():
            managers = [row for row in self.web.results("managers/") if row["state"] != "replaced"]
            standing = [(row["state"], row["records_pending"]) for row in managers]
            assert standing == [("live", 0)] * self.replicas
            assert sum(row["leader"] for row in managers) == 1
            controllers = self.web.results("controllers/")
            return {(row["state"], row["queue_depth"]) for row in controllers} == {("running", 0)}

        until(idle)

    def leader_row(self):
        return until(lambda: [row for row in self.web.results("managers/") if row["leader"]])[0]

    def _connect(self, kubeconfig):
        self.client = self.enter_context(connect(ClusterConfig.load(kubeconfig)))


class Embedded(Installation):
    """One `pilothouse run`, with its own SQLite, Redis, worker and cluster."""

    def _start(self):
        # SQLite's lock timeout is short, so that the drill that locks it does not wait 100 s.
        settings = self.home / "settings.py"
        settings.write_text('DATABASES["default"]["OPTIONS"]["timeout"] = 5')
        env = {"TALLY_FILE": self.tally, "PILOTHOUSE_SETTINGS": settings}
        server = Server(self.home, "run", *OPERATOR, "--local-cluster", env=env)
        self.web = self.enter_context(server).serving()
        self._connect(server.kubeconfig)


class Fleet(Installation):
    """Two processes of each role, started at once on an empty PostgreSQL and an outside Redis."""

    replicas = 2

    def _start(self):
        self.plane = self.enter_context(ControlPlane(self.home / "cluster"))
        self._connect(self.plane.kubeconfig)
        self.postgres = self.enter_context(PostgresServer(fsync="off"))
        self.redis = self.enter_context(OutsideRedis(self.home))
        self._token, self._secret_key = secrets.token_hex(16), secrets.token_hex(32)
        self._webhook_ports = [closed_port(), closed_port()]
        self.probe_ports = [closed_port(), closed_port()]
        self._database_links = [self.enter_context(Relay(self.postgres.port)) for _ in range(2)]
        self._route_admission()

        self.webs = [self._run("web", number) for number in range(2)]
        self.workers = [self._run("worker", number) for number in range(2)]
        self.managers = [self._run_manager(number) for number in range(2)]
        for server in (*self.webs, *self.workers, *self.managers):
            server.serving()
        self.web = self.webs[0]
        for web in self.webs:
            until(lambda web=web: web.request("GET", "managers/").ok)

    def leader(self):
        def leads(manager):
            news = re.findall("Leading, with the Lease|Standing by", manager.stderr)
            return news[-1:] == ["Leading, with the Lease"]

        return until(lambda: next(filter(leads, self.managers), None))

    @contextmanager
    def killed(self, manager):
        """Afterwards, another is started in its place."""
        number = self.managers.index(manager)
        manager.stop(signal.SIGKILL)
        try:
            yield
        finally:
            self.managers[number] = self._run_manager(number).serving()

    def cut_off_from_database(self, manager):
        return self._database_links[self.managers.index(manager)].cut()

    def sql(self, query):
        with psycopg.connect(self.postgres.url, autocommit=True) as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def tables_locked(self, like, mode):
        tables = self.sql(f"SELECT relname FROM pg_stat_user_tables WHERE relname LIKE '{like}'")
        with psycopg.connect(self.postgres.url, options="-c lock_timeout=900") as connection:

            def lock():  # It lets go before PostgreSQL would look for a deadlock.
                with suppress(psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
                    names = ", ".join(name for (name,) in tables)
                    return connection.execute(f"LOCK {names} IN {mode} MODE")
                connection.rollback()
                return None

            until(lock)
            yield

    def blocked(self, *, having_written=None):
        """The processes that wait for a lock, maybe in a transaction that wrote to a table."""
        query = "SELECT application_name FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
        if having_written:
            query += f""" AND pid IN (SELECT pid FROM pg_locks WHERE mode = 'RowExclusiveLock'
                AND granted AND relation = '{having_written}'::regclass)"""
        names = {name for (name,) in self.sql(query)}
        return [each for each in (*self.workers, *self.managers) if each.home.name in names]

    @contextmanager
    def worker_held_in_mid_batch(self):
        """Yields a worker that has inserted reconciles, and cannot go on to count or commit."""

        def in_mid_batch():
            return self.blocked(having_written="controllers_app_reconcile")

        while True:  # again, if the lock caught both workers pruning instead
            with self.tables_locked("controllers_app_reconcilerollup", "EXCLUSIVE"):
                until(lambda: in_mid_batch() or set(self.workers) <= set(self.blocked()))
                if held := in_mid_batch():
                    yield held[0]
                    return

    def _run(self, role, number, *arguments, database_port=None, **options):
        name = f"{role}-{number}"
        database = self.postgres.url_of("postgres", port=database_port)
        env = {
            "PILOTHOUSE_DATABASE_URL": f"{database}?application_name={name}",
            "PILOTHOUSE_REDIS_URL": self.redis.url,
            "PILOTHOUSE_SECRET_KEY": self._secret_key,
            "PILOTHOUSE_ADMIN_TOKEN": self._token,
            "TALLY_FILE": self.tally,
        }
        server = Server(self.home / name, "run", "--role", role, *arguments, env=env, **options)
        server.token = self._token
        return self.enter_context(server)

    def _run_manager(self, number):
        return self._run(
            "manager",
            number,
            *(*OPERATOR, "--name", "drills", "--leader-elect", "--cert-dir", self.home),
            *("--webhook-listen", f"127.0.0.1:{self._webhook_ports[number]}"),
            *("--metrics-listen", f"127.0.0.1:{self.probe_ports[number]}"),
            kubeconfig=self.plane.kubeconfig,
            database_port=self._database_links[number].port,
        )

    def _route_admission(self):
        """What `pilothouse manifests` leaves to cert-manager and a Service."""
        certificate, key, *_ = self_signed(["127.0.0.1"])
        (self.home / "tls.crt").write_bytes(certificate)
        (self.home / "tls.key").write_bytes(key)
        service = self.enter_context(Relay(*self._webhook_ports))
        rule = {"apiGroups": ["example.com"], "apiVersions": ["v1"], "resources": ["widgets"]}
        entry = {
            "name": "widgets.example.com",
            "clientConfig": {
                "url": f"https://127.0.0.1:{service.port}/validate-example-com-v1-widget",
                "caBundle": base64.b64encode(certificate).decode(),
            },
            "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "timeoutSeconds": 30,
        }
        kind = Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")
        self.client.create(kind.new("drills", webhooks=[entry]))


class OutsideRedis:
    """Over TCP and with a password, unlike the embedded one. It keeps nothing on disk."""

    def __init__(self, folder):
        port, password = closed_port(), secrets.token_hex(16)
        self.url = f"redis://:{password}@127.0.0.1:{port}/0"
        self.client = redis.Redis.from_url(self.url)
        options = ("--bind", "127.0.0.1", "--port", str(port), "--requirepass", password)
        argv = [program("redis-server"), *options, "--save", ""]
        self.process = Supervised("redis-server", argv, log=folder / "redis.log", cwd=folder)

    def __enter__(self):
        self._start()
        return self

    def __exit__(self, *exception):
        self.client.close()
        self.process.stop(grace=0)

    @contextmanager
    def killed(self):
        os.kill(self.process.pid, signal.SIGKILL)
        self.process.stop(grace=0)
        try:
            yield
        finally:
            self._start()

    def _start(self):
        def answers():
            with suppress(redis.ConnectionError):
                return self.client.ping()

        self.process.start()
        self.process.wait_until(answers)


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
