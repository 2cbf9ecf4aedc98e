"""A webhook and a mail server on loopback, for notifications to go to."""

import json
import threading
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.support.command import closed_port

SECRET = "s3cr3t-t0ken"


class Webhook(ThreadingHTTPServer):
    """It answers with `status`, and keeps the bodies that it accepts in `received`."""

    def __init__(self, status=200):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.received = status, []
        self.answering = threading.Event()  # While this is clear, requests get no answer.
        self.answering.set()
        self.url = f"json://user:{SECRET}@127.0.0.1:{self.server_port}/{SECRET}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.answering.set()
        self.shutdown()
        super().__exit__(*exception)

    def handle_error(self, request, client_address):
        """A client that has given up is no error."""

    @property
    def titles(self):
        return [body["title"] for body in self.received]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.answering.wait()
        if self.server.status == 200:
            self.server.received.append(body)
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.path.encode())  # Some services quote the URL in their errors.

    def log_message(self, *arguments):
        pass


class Mailbox:
    def __init__(self, port):
        self.received = []
        self.url = f"mailto://127.0.0.1:{port}?from=pilothouse@example.com&to=oncall@example.com"

    async def handle_DATA(self, server, session, envelope):
        self.received.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


@contextmanager
def mail_server():
    port = closed_port()
    mailbox = Mailbox(port)
    controller = Controller(mailbox, hostname="127.0.0.1", port=port, server_hostname="localhost")
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()
