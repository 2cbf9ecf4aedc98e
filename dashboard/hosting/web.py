"""Serves the dashboard from a thread, leaving signals to the main one."""

import gc
import socket
import threading
import time

import uvicorn
from django.conf import settings

from pilothouse.inputs.errors import StartupError


class WebServer:
    def __init__(self, listener: socket.socket) -> None:
        from django.urls import get_resolver

        from dashboard.asgi import application

        get_resolver().check()  # imports every view now, rather than during the first request
        gc.freeze()  # or a full collection would walk all those modules, and stall a request
        config = uvicorn.Config(
            application,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # a sign-in link is a secret, and it is a path
            server_header=False,
            # With no proxy in front, X-Forwarded-For would only dodge the sign-in throttle.
            proxy_headers=bool(settings.PUBLIC_URL),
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
