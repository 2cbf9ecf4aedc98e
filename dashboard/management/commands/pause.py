"""`pilothouse pause` sets a pause, and waits for the managers to confirm it."""

import time
from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from dashboard.management import terminal
from dashboard.management.tables import printable
from pilothouse.reports.text import object_key

UNCONFIRMED_EXIT = 3


class Command(terminal.ApiCommand):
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
        wanted = options["controller"], options["operator"], options["cluster"]
        controller = terminal.find_controller(self.api, *wanted)
        body = {key: options[key] for key in ("reason", "namespace", "name", "expires_at")}
        if options["cluster"]:
            body["cluster"] = options["cluster"]
        if not body["reason"].strip():
            raise CommandError("A reason is required.")
        status, pause = self.api.call(
            "POST", "pauses/", body=body | {"controller": controller["id"]}
        )
        if status != 201:
            self.stdout.write(printable(f"Already paused by {pause['by']}: {pause['reason']}"))
        deadline = time.monotonic() + options["wait"]
        while pause["state"] == "pausing" and time.monotonic() < deadline:
            time.sleep(0.1)
            pause = self.api.get(f"pauses/{pause['id']}/")
        what = f"{controller['name']} ({terminal.scope_of(pause)})"
        self.stdout.write(printable(f"Pause {pause['id']} of {what}: {pause['state']}"))
        if pause["state"] != "paused":
            runs = (object_key(run["namespace"], run["name"]) for run in pause["waiting_for"])
            detail = pause["detail"] or "The pause ended before it was confirmed."
            raise CommandError(printable(" ".join([detail, *runs])), returncode=UNCONFIRMED_EXIT)
        if pause["detail"]:
            self.stdout.write(printable(pause["detail"]))
