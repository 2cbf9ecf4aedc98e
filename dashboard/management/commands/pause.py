"""`pilothouse pause`."""

import time
from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from controllers_app import actions
from controllers_app.fleet.effects import unseen_scope
from controllers_app.fleet.status import Fleet, PauseStatus
from controllers_app.models import Pause
from dashboard.management import terminal
from pilothouse.reports.text import object_key

UNCONFIRMED_EXIT = 3


class Command(terminal.TerminalCommand):
    help = (
        "Pause a controller, one namespace of it, or one object. Webhooks keep answering, and "
        f"events keep queueing. Exits with {UNCONFIRMED_EXIT} if it is set but not confirmed."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("controller", metavar="CONTROLLER", help="its name")
        terminal.add_scope_arguments(parser)
        parser.add_argument("--reason", required=True, help="shown with the pause, and audited")
        parser.add_argument(
            "--for",
            dest="expires_at",
            type=terminal.expiry,
            metavar="DURATION",
            help="resume by itself after this long, such as 30m",
        )
        parser.add_argument(
            "--wait",
            type=int,
            default=30,
            metavar="SECONDS",
            help="how long to wait for the managers to confirm (default: %(default)s)",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        controller = terminal.find_controller(options["controller"], options["operator"])
        details = {key: options[key] for key in ("reason", "namespace", "name", "expires_at")}
        pause, created = actions.pause(controller, by=self.actor, **details)
        if not created:
            self.stdout.write(f"Already paused by {pause.by}: {pause.reason}")
        status = _settled(pause, options["wait"])
        self.stdout.write(f"Pause {pause.pk} of {controller} ({pause.scope}): {status.state}")
        notice = f"{status.detail if status.state == 'paused' else ''} {unseen_scope(status)}"
        if notice.strip():
            self.stdout.write(notice.strip())
        if status.state != "paused":
            runs = (object_key(run["namespace"], run["name"]) for run in status.waiting_for)
            detail = status.detail or "The pause ended before it was confirmed."
            raise CommandError(" ".join([detail, *runs]), returncode=UNCONFIRMED_EXIT)


def _settled(pause: Pause, seconds: float) -> PauseStatus:
    deadline = time.monotonic() + seconds
    while (status := Fleet().pause(pause)).state == "pausing" and time.monotonic() < deadline:
        time.sleep(0.1)
        pause.refresh_from_db(fields=["ended_by"])
    return status
