"""`pilothouse status` prints the verdict and each controller's state."""

import sys
from argparse import ArgumentParser
from typing import Any

from dashboard.management import terminal
from dashboard.management.tables import ago, printable, table

_NOT_GREEN = 3  # The exit statuses 1 and 2 mean that the command itself failed.


class Command(terminal.ApiCommand):
    help = (
        "Print the verdict, the problems behind it, and each controller's state. "
        f"Exits with {_NOT_GREEN} unless the verdict is green."
    )
    prints_json = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        terminal.add_cluster_argument(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        status = self.api.get("status/", cluster=options["cluster"])
        controllers = list(self.api.rows("controllers/", cluster=options["cluster"]))
        if options["json"]:
            self.write_json(status | {"controllers": controllers})
        else:
            self.stdout.write(_as_text(status, controllers))
        self.stdout.flush()
        if status["state"] != "ok":
            sys.exit(_NOT_GREEN)


def _as_text(status: Any, controllers: list[Any]) -> str:
    parts = [printable(status["sentence"])]
    if problems := list(map(_problem_row, status["problems"])):
        parts.append(
            table([("ID", "SEVERITY", "OPERATOR", "BEGAN", "PROBLEM", "DETAIL"), *problems])
        )
    several = terminal.spans_clusters(controllers)
    if rows := sorted(_row(each, several) for each in controllers):
        head = "OPERATOR", "CONTROLLER", "KIND", "STATE", "QUEUE", "FAILING"
        parts.append(table([head, *rows]))
    return "\n\n".join(parts)


def _problem_row(problem: Any) -> tuple[object, ...]:
    owner = terminal.operator_of(problem, with_cluster=True) or "-"
    number, began = problem["finding"], ago(problem["since"])
    return number, problem["severity"], owner, began, problem["title"], problem["detail"]


def _row(each: Any, with_cluster: bool) -> tuple[str, ...]:
    is_unknown = each["stale"] or each["alive"] is None
    state = "unknown" if is_unknown else each["state"]
    if pause := each["pause_state"]:
        state += ", partly paused" if pause == "partial" else f", {pause}"
    is_reported = not is_unknown and each["state"] in ("running", "waiting")
    figures = [str(each[name]) if is_reported else "-" for name in ("queue_depth", "failing_count")]
    if each["scraped"]:
        state, figures[1] = f"{state} (scraped)", "-"
    return terminal.operator_of(each, with_cluster), each["name"], each["kind"], state, *figures
