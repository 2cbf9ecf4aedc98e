"""Base classes and helpers for the commands that use a dashboard's database or API."""

import json
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.utils import timezone

from controllers_app.models import Pause
from core_app.search.fields import hint
from core_app.times import parse_duration
from core_app.validation import ActionError
from dashboard.accounts import audit
from dashboard.management.api import TOKEN_VARIABLE, Api, LocalApi, RemoteApi
from dashboard.management.tables import printable


class TerminalCommand(BaseCommand):
    """A command that checks no permissions. The audit log names the system user who ran it."""

    requires_system_checks = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            with audit.acting(audit.terminal_user):
                return super().execute(*args, **options)
        except ActionError as error:
            raise CommandError(error) from None

    @property
    def actor(self) -> str:
        return audit.terminal_user()


class ApiCommand(TerminalCommand):
    """A command that uses the REST API, so it works beside the database or with --url."""

    prints_json = False

    def create_parser(self, prog_name: str, subcommand: str, **options: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **options)
        parser.add_argument("--url", help=f"a dashboard to ask, with the token in {TOKEN_VARIABLE}")
        if self.prints_json:
            parser.add_argument("--json", action="store_true", help="print what the API answers")
        return parser

    def execute(self, *args: Any, **options: Any) -> str | None:
        self.api: Api = LocalApi() if options.get("url") is None else RemoteApi(options["url"])
        return super().execute(*args, **options)

    def write_json(self, value: object) -> None:
        self.stdout.write(json.dumps(value, indent=2))


def expiry(text: str) -> datetime:
    """An argparse type that turns a duration into the time that long from now."""
    try:
        return timezone.now() + parse_duration(text)
    except ValueError as error:
        raise ArgumentTypeError(error) from None


def add_cluster_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--cluster", metavar="NAME", help="only this cluster (default: all)")


def known_cluster(api: Api, name: str | None) -> str | None:
    """Return the name if the cluster exists. A list's filter would silently accept a typo."""
    if name is not None:
        known = sorted({each["cluster"] for each in api.rows("operators/")} - {""})
        if name not in known:
            raise CommandError(printable(f"No cluster is named {name!r}. {hint(name, known)}"))
    return name


def spans_clusters(rows: Iterable[Any]) -> bool:
    """Return whether the rows need a cluster column.

    They need one if they name two clusters, or if one operator is on both a known and an unknown
    cluster.
    """
    pairs = {(each.get("operator") or each["name"], each["cluster"]) for each in rows}
    named = {cluster for _, cluster in pairs if cluster}
    return len(named) > 1 or len(pairs) > len({operator for operator, _ in pairs})


def operator_of(row: Any, with_cluster: bool) -> str:
    return "@".join(filter(None, [row["operator"], row["cluster"] if with_cluster else ""]))


def controller_among(answer: Any, answers: Sequence[Any]) -> str:
    """Name an answer's controller, with its operator and cluster where the answers differ."""
    with_cluster = spans_clusters(answers)
    several = with_cluster or len({each["operator"] for each in answers}) > 1
    return f"{operator_of(answer, with_cluster)}/" * several + str(answer["controller"])


def add_scope_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--operator", help="needed if several have a controller of that name")
    add_cluster_argument(parser)
    parser.add_argument("-n", "--namespace", default="", help="only this namespace")
    parser.add_argument("--name", default="", help="only this object")


def find_controller(api: Api, name: str, operator: str | None, cluster: str | None) -> Any:
    """Return the named controller. If it is on several clusters, prefer a hosted, current one."""
    rows = api.rows("controllers/", operator=operator, cluster=known_cluster(api, cluster))
    candidates = [each for each in rows if each["state"] != "refused"]
    named = [controller for controller in candidates if controller["name"] == name]
    match list(dict.fromkeys(controller["operator"] for controller in named)):
        case [_]:
            return min(named, key=lambda each: (each["scraped"], each["state"] == "removed"))
        case []:
            owner = (f" of {operator}" if operator else "") + (f" on {cluster}" if cluster else "")
            if not candidates:
                raise CommandError(f"No manager has reported a controller{owner} to this database.")
            names = hint(name, sorted(controller["name"] for controller in candidates))
            raise CommandError(f"No controller{owner} is named {name!r}. {names}")
        case several:
            owners = ", ".join(several)
            raise CommandError(f"Say which {name} with --operator: {owners}.")


def scope_of(pause: Any) -> str:
    scope = Pause(namespace=pause["namespace"], name=pause["name"]).scope
    if cluster := pause["cluster"]:
        return f"{scope} on {cluster}"
    return scope + " on every cluster" * (len(pause["clusters"]) > 1)
