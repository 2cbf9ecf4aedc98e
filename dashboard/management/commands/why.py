"""`pilothouse why`."""

from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from dashboard.management import terminal
from dashboard.management.tables import paragraph, printable
from pilothouse.reports.explanations import UNRECONCILED_STATES
from pilothouse.reports.text import object_key


class Command(terminal.ApiCommand):
    help = "Say why an object is as it is, for each controller that reconciles, owns or watches it."
    prints_json = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("object", nargs="+", metavar="KIND/NAME", help="as kubectl takes it")
        parser.add_argument("-n", "--namespace", help="needed only if the name is in several")
        parser.add_argument("--operator", help="only this operator's controllers")
        terminal.add_cluster_argument(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        kind, _, name = "/".join(options["object"]).partition("/")
        if not kind or not name:
            raise CommandError("Name the object as KIND/NAME, such as widget/blue.")
        scope = {key: options[key] for key in ("namespace", "operator", "cluster")}
        found = self.api.get("explain/", kind=kind, name=name, **scope)
        if options["json"]:
            return self.write_json(found)
        if observation := found["observation"]:
            self.stdout.write(
                f"{printable(f'{kind}/{name}: observed')}\n{paragraph(observation['message'])}"
            )
            if not found["results"]:
                return None
            self.stdout.write("")
        if not (answers := found["results"]):
            return self.stdout.write(
                printable(f"No controller reconciles, owns or watches {kind}.")
            )
        with_cluster = terminal.spans_clusters(answers)
        several = with_cluster or len({each["operator"] for each in answers}) > 1
        is_reached = answers[0]["state"] not in UNRECONCILED_STATES
        alike: dict[tuple[str, ...], list[str]] = {}
        for each in answers:
            state = each["state"] + ("" if each["live"] else " (from history)")
            is_brief = is_reached and each["state"] in UNRECONCILED_STATES
            said = (
                ("", "") if is_brief else (each["message"], each["fix"] and f"Fix: {each['fix']}")
            )
            whose = f"{terminal.operator_of(each, with_cluster)}/" * several + each["controller"]
            alike.setdefault((state, *said), []).append(whose)
        what = f"{answers[0]['kind']} {object_key(answers[0]['namespace'], answers[0]['name'])}"
        parts = (
            [
                printable(f"{what} in {', '.join(controllers)}: {state}"),
                *map(paragraph, filter(None, said)),
            ]
            for (state, *said), controllers in alike.items()
        )
        return self.stdout.write("\n\n".join(map("\n".join, parts)))
