"""`pilothouse notify --test` sends a test message to each receiver."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

from dashboard.notifications.messages import Line, Message
from dashboard.notifications.receivers import Receiver, configuration
from pilothouse.inputs.errors import StartupError
from pilothouse.reports.text import counted

HELP = "Send a test message to each URL in PILOTHOUSE_NOTIFY. It needs no database or dashboard."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--test",
        action="store_true",
        required=True,
        help="send the test message. On a pager, it opens a real incident",
    )


def perform(options: argparse.Namespace) -> None:
    if not (receivers := configuration().receivers):
        raise StartupError(
            "PILOTHOUSE_NOTIFY is not set. Set it to Apprise URLs, separated by spaces."
        )
    with ThreadPoolExecutor(len(receivers)) as pool:
        errors = list(pool.map(_send_test, receivers))
    for receiver, error in zip(receivers, errors, strict=True):
        if error:
            print(f"Could not send to {receiver}. {error}")
        elif receiver.kind == "plain":
            print(f"Sent to {receiver}.")
        else:
            print(f"Sent to {receiver}. Close the test incident there.")
    if failed := sum(map(bool, errors)):
        raise StartupError(f"The test failed for {failed} of {counted(len(errors), 'receiver')}.")


def _send_test(receiver: Receiver) -> str:
    message = Message(
        "Test message from Pilothouse",
        [Line("Someone ran pilothouse notify --test. Nothing is wrong.")],
        # Some pagers open no incident for a message of type "info".
        tone="info" if receiver.kind == "plain" else "failure",
        incident=f"pilothouse-test-{uuid4().hex}",
    )
    return receiver.send(message)
