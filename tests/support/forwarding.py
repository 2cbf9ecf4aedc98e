"""Joins sockets that may be in different networks."""

import socket
import threading
from contextlib import contextmanager, suppress


@contextmanager
def forwarding(listener, connect):
    """Join each connection to `listener` with the socket that `connect()` returns."""

    def accept():
        with suppress(OSError):
            while True:
                _in_background(_join, listener.accept()[0], connect)

    with listener:
        accepting = _in_background(accept)
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            accepting.join()


def _join(near, connect):
    with near, suppress(OSError), connect() as far:
        back = _in_background(_copy, far, near)
        _copy(near, far)
        back.join()


def _copy(source, target):
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def _in_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
