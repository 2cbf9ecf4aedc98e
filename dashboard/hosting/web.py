"""Serves the dashboard from a thread, and builds the banner's lines for opening it."""

import gc
import ipaddress
import os
import shutil
import socket
import threading
import time
from contextlib import suppress

from django.conf import settings
from django.db import Error, connection
from django.urls import get_resolver

from dashboard.accounts.bootstrap import find_admin
from dashboard.accounts.tokens import make_login_link
from dashboard.hosting.database import Database
from dashboard.hosting.polls import one_poll_at_a_time
from dashboard.hosting.readiness import require_current_schema
from pilothouse.cli.banner import PROGRAM, Row, quote
from pilothouse.inputs.errors import StartupError
from pilothouse.local.data_folder import DataFolder

# The idle timeout, in seconds. It is long because a load balancer answers 502 if the server closes
# an idle connection first.
KEEP_ALIVE = 620


class WebServer:
    def __init__(
        self, listener: socket.socket, database: Database, *, beside_manager: bool
    ) -> None:
        import uvicorn  # Only a process with the web role loads the server and the views.

        from dashboard.asgi import application

        get_resolver().check()  # This imports every view, so that the first request need not.
        gc.collect()
        gc.freeze()  # Otherwise a full collection would scan all those modules during a request.
        config = uvicorn.Config(
            require_current_schema(
                database, one_poll_at_a_time(application) if beside_manager else application
            ),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # The path of a sign-in link is a secret.
            server_header=False,
            # Without a proxy in front, X-Forwarded-For would only let clients evade the sign-in
            # throttle.
            proxy_headers=bool(settings.PUBLIC_URL),
            forwarded_allow_ips=trusted_proxies(
                os.environ.get("FORWARDED_ALLOW_IPS", "127.0.0.1,::1")
            ),
            timeout_keep_alive=KEEP_ALIVE,
            timeout_graceful_shutdown=3,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=[[listener]], name="web", daemon=True
        )

    def start(self) -> None:
        self._thread.start()
        while not self._server.started:
            self.check()
            time.sleep(0.01)

    def check(self) -> None:
        if not self._thread.is_alive():
            raise StartupError("The web server stopped unexpectedly; the log above has the cause.")

    def stop(self) -> None:
        self._server.should_exit = True
        if self._thread.is_alive():
            self._thread.join(5)


def trusted_proxies(text: str) -> list[str]:
    """Parse FORWARDED_ALLOW_IPS, and add each IPv4 entry's IPv6 form for dual-stack sockets."""
    entries = [entry.strip() for entry in text.split(",")]
    for entry in list(entries):
        with suppress(ValueError):
            network = ipaddress.IPv4Network(entry)
            entries.append(f"::ffff:{network.network_address}/{96 + network.prefixlen}")
    return entries


def dashboard_rows(listen_url: str, folder: DataFolder, *, with_link: bool) -> list[Row]:
    url = settings.PUBLIC_URL or listen_url
    program = "pilothouse" if shutil.which("pilothouse") else quote(PROGRAM)
    how = f"get a one-time link with: {program} login-link --data-dir {quote(folder.path)}"
    return [("Dashboard", url), ("Sign in", (_login_link(url) if with_link else None) or how)]


def _login_link(url: str) -> str | None:
    try:
        return make_login_link(admin.username, url) if (admin := find_admin()) else None
    except Error:
        return None
    finally:
        connection.close()
