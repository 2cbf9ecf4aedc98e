"""`pilothouse why` explains an object's health, and its state in each controller."""

from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from controllers_app.explain.sentences import name_of
from dashboard.management import terminal
from dashboard.management.handlers_text import describe_handlers
from dashboard.management.health_text import describe_health
from dashboard.management.tables import paragraph, printable
from pilothouse.reports.explanations import UNRECONCILED_STATES


class Command(terminal.ApiCommand):
    help = "Say whether an object is healthy and why, and what each controller is doing about it."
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
        what = name_of(found)
        parts = _health_parts(found, what)
        if observation := found["observation"]:
            title = printable(f"{what}: observed")
            parts.append(f"{title}\n{paragraph(observation['message'])}")
        if found["results"]:
            parts += _state_parts(found["results"])
        elif not observation:
            parts.append(printable(f"No controller reconciles, owns or watches {kind}."))
        return self.stdout.write("\n\n".join(parts))


def _health_parts(found: Any, what: str) -> list[str]:
    """Describe the object's health. If it has no single health, describe it for each controller."""
    answers = found["results"]
    if found["health"]:
        judged = [*answers, *filter(None, [found["observation"]])]
        return [describe_health(what, found["health"], found["reasons"], judged)]
    return [
        describe_health(
            f"{name_of(each)} in {terminal.operator_of(each, True)}/{each['controller']}",
            each["health"],
            each["reasons"],
            [each],
        )
        for each in answers
        if each["health"]
    ]


def _state_parts(answers: list[Any]) -> list[str]:
    """Describe the object's state in each controller. Controllers that agree share a part."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for each in [each for each in answers if not _is_unrelated(each)] or answers:
        state = each["state"] + ("" if each["live"] else " (from history)")
        said = each["message"], each["fix"] and f"Fix: {each['fix']}"
        whose = terminal.controller_among(each, answers)
        alike.setdefault((state, describe_handlers(each["handlers"]), *said), []).append(whose)
    what = name_of(answers[0])
    parts = (
        [
            printable(f"{what} in {', '.join(controllers)}: {state}"),
            *map(paragraph, filter(None, said)),
            *filter(None, [handlers]),
        ]
        for (state, handlers, *said), controllers in alike.items()
    )
    return list(map("\n".join, parts))


def _is_unrelated(answer: Any) -> bool:
    """Return whether the controller only watches the kind, and has never touched this object."""
    return answer["state"] in UNRECONCILED_STATES and not answer["last_run"]
