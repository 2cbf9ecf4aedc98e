import threading
from contextlib import suppress
from datetime import timedelta

import pytest
from django import db
from django.utils import timezone

from controllers_app.models import Finding
from dashboard.notifications.notifier import Notifier
from dashboard.notifications.receivers import Configuration, Receiver
from tests.support import factories as make
from tests.support.page_fixtures import *  # noqa: F403


class Inbox(Receiver):
    """A receiver that keeps its messages. It fails while it has an `error`."""

    def __init__(self, position=1, kind="plain"):
        super().__init__(f"json://inbox-{position}", position, "JSON", kind)
        answering = threading.Event()
        answering.set()
        vars(self).update(digest=f"inbox-{position}", answering=answering, attempts=[], received=[])
        self.fail_with("")

    def fail_with(self, error):
        vars(self)["error"] = error

    def send(self, message):
        self.attempts.append(message)
        assert self.answering.wait(30)
        if not self.error:
            self.received.append(message)
        return self.error

    @property
    def titles(self):
        return [message.title for message in self.received]

    @property
    def text(self):
        return "\n".join(line.text for line in self.received[-1].lines)


class OnCall:
    """Findings, and workers that share a clock which moves only when it is told to."""

    Inbox = Inbox

    def __init__(self):
        self.now = timezone.now()
        self.operator = make.Reporter(on=make.cluster("east")).row.operator
        self.workers = []

    def start(self, *receivers, workers=1, severities=("error",)):
        configuration = Configuration(receivers, severities)
        self.workers = [Notifier(configuration, lambda: self.now) for _ in range(workers)]
        return receivers[0]

    def run(self, seconds, *, step=5, wait=True):
        """Run the task now, and after each step."""
        for number in range(seconds // step + 1):
            self.now += timedelta(seconds=step if number else 0)
            for worker in self.workers:
                with suppress(db.OperationalError):
                    worker.step()
                if wait:
                    worker.wait()

    def open(self, heading="Trouble", **fields):
        defaults = {
            "operator": self.operator,
            "key": heading,
            "code": "failing",
            "severity": "error",
            "message": "The registry answers 503.",
            "first_seen": self.now,
            "last_seen": self.now + timedelta(hours=1),
        }
        return Finding.objects.create(heading=heading, **defaults | fields)

    def change(self, finding, **fields):
        Finding.objects.filter(pk=finding.pk).update(**fields)

    def end(self, finding, **fields):
        self.change(finding, resolved_at=self.now, **fields)


@pytest.fixture
def on_call(transactional_db, settings, tmp_path):
    settings.PUBLIC_URL = "https://pilothouse.example.com"
    settings.REDIS_URL = f"unix://{tmp_path}/no-redis.sock"
    return OnCall()


@pytest.fixture
def inbox(on_call):
    return on_call.start(Inbox())
