"""How long pages and API lists take over HTTP, on a full history with records still arriving."""

import http.client
import math
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from threading import Event

import psutil
from django.conf import settings
from django.db import connection

from benchmarks.site import Site, cpu_seconds, options, site
from pilothouse.local.process import Supervised
from tests.support.command import closed_port


def get(port: int, path: str, headers: Mapping[str, str]) -> tuple[float, bytes]:
    """The milliseconds to the last byte, and the body."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as client:
        started = time.perf_counter()
        client.request("GET", path, headers=headers)
        response = client.getresponse()
        body = response.read()
        elapsed = time.perf_counter() - started
    if response.status != 200:
        raise RuntimeError(f"{path} answered {response.status}: {body[:300]!r}")
    return elapsed * 1000, body


def answers(port: int) -> bool:
    try:
        get(port, "/healthz", {})
    except OSError:
        return False
    return True


@contextmanager
def web_server(running: Site) -> Iterator[tuple[int, psutil.Process]]:
    port, folder = closed_port(), running.folder.path
    command = Path(sys.executable).with_name("pilothouse")
    argv: list[str | Path] = [command, "run", "--role=web", f"--listen=127.0.0.1:{port}"]
    web = Supervised("web", [*argv, "--data-dir", folder], log=folder / "web.log")
    web.start()
    try:
        web.wait_until(partial(answers, port))
        yield port, psutil.Process(web.pid)
    finally:
        web.stop()


@contextmanager
def ingest(running: Site, rate: int) -> Iterator[None]:
    stopping = Event()

    def keep_shipping() -> None:
        started, sent = time.monotonic(), 0
        while not stopping.wait(0.25):
            due = int((time.monotonic() - started) * rate) - sent
            running.feeder.ship(running.feeder.records(due))
            sent += due
        running.feeder.drain()
        connection.close()

    with ThreadPoolExecutor(1) as thread:
        shipping = thread.submit(keep_shipping)
        try:
            yield
        finally:
            stopping.set()
        shipping.result()


def signed_in(username: str) -> dict[str, str]:
    """Return the cookie of the admin, or of a user with a grant on the operator of that name."""
    from django.contrib.auth.models import User
    from django.test import Client

    from tests.support.factories import grantee

    client, user = Client(), User.objects.filter(username=username).first()
    client.force_login(user or grantee(username, **{username: "operator"}))
    return {"Cookie": client.cookies[settings.SESSION_COOKIE_NAME].OutputString([])}


def main() -> None:
    parser = options(__doc__, records=1_000_000)
    parser.add_argument("--rounds", type=int, default=20, help="default: %(default)s")
    parser.add_argument("--rate", type=int, default=500, help="default: %(default)s a second")
    parser.add_argument("--only", default="", metavar="TEXT", help="addresses that hold this")
    chosen = parser.parse_args()
    with (
        site(chosen.database, chosen.records, chosen.keep) as running,
        web_server(running) as (port, web),
    ):
        from benchmarks.catalog import Catalog
        from benchmarks.visits import visits

        running.feeder.add_quiet_operator()
        catalog = Catalog()
        planned = [visit for visit in visits(running.feeder) if chosen.only in visit.path]
        cookies = {user: signed_in(user) for user in {visit.user for visit in planned}}
        times: dict[str, list[float]] = {visit.label: [] for visit in planned}
        cpu = dict.fromkeys(times, 0.0)
        for visit in planned:  # templates are compiled on first use
            get(port, visit.path, cookies[visit.user] | visit.headers)
        with ingest(running, chosen.rate):
            for visit in planned * chosen.rounds:
                catalog.report(is_leading=visit.is_judged)
                before = cpu_seconds(web)
                elapsed, _ = get(port, visit.path, cookies[visit.user] | visit.headers)
                cpu[visit.label] += (cpu_seconds(web) - before) * 1000 / chosen.rounds
                times[visit.label].append(elapsed)

    print(f"{chosen.database}, {chosen.records:,} reconciles, {chosen.rate} more a second\n")
    print("| Request | p50, ms | p95, ms | Web server's CPU, ms |")
    print("|---|--:|--:|--:|")
    p95 = {label: sorted(ms)[math.ceil(0.95 * len(ms)) - 1] for label, ms in times.items()}
    for label, ms in times.items():
        print(f"| {label} | {median(ms):.0f} | {p95[label]:.0f} | {cpu[label]:.0f} |")


if __name__ == "__main__":
    main()
