"""`pilothouse findings` lists the findings, each with its fix."""

from argparse import ArgumentParser
from typing import Any

from dashboard.management import terminal
from dashboard.management.tables import ago, paragraph, table


class Command(terminal.ApiCommand):
    help = "List the open findings, errors first, each with its fix."
    prints_json = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--operator", help="only this operator's")
        terminal.add_cluster_argument(parser)
        parser.add_argument("--all", action="store_true", help="those that have resolved too")

    def handle(self, *args: Any, **options: Any) -> None:
        wanted = {"operator": options["operator"], "resolved": "" if options["all"] else "false"}
        wanted["cluster"] = terminal.known_cluster(self.api, options["cluster"])
        found = sorted(
            self.api.rows("findings/", page_size=1000, **wanted),
            key=lambda each: (each["resolved"], each["acknowledged"], each["severity"]),
        )
        if options["json"]:
            return self.write_json({"results": found, "next": None})
        if not found:
            verdict = self.api.get("status/", cluster=options["cluster"])["sentence"]
            return self.stdout.write(
                f"No finding is {'on record' if options['all'] else 'open'}. {verdict}"
            )
        head = "ID", "STATE", "CODE", "OPERATOR", "CONTROLLER", "BEGAN"
        several = terminal.spans_clusters(self.api.rows("operators/"))
        heading, *lines = table([head, *(_row(each, several) for each in found)]).splitlines()
        self.stdout.write(heading)
        for line, each in zip(lines, found, strict=True):
            self.stdout.write(
                f"{line}\n{paragraph(each['message'])}\n{paragraph('Fix: ' + each['fix'])}"
            )
        return None


def _row(each: Any, with_cluster: bool) -> tuple[object, ...]:
    state = "unconfirmed" if each["stale"] else each["severity"]
    if each["resolved"]:
        state = "resolved" if each["mended"] else "closed"
    state += ", acknowledged" * each["acknowledged"]
    controllers = ",".join(each["controllers"]) or "-"
    operator = terminal.operator_of(each, with_cluster) if each["operator"] else "-"
    began = ago(each["reopened_at"] or each["first_seen"])
    return each["id"], state, each["code"], operator, controllers, began
