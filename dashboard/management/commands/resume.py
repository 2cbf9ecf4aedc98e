"""`pilothouse resume` ends pauses, and lists those that remain."""

from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from dashboard.management import terminal
from dashboard.management.tables import printable


class Command(terminal.ApiCommand):
    help = (
        "End the pause that has exactly this scope, and list the pauses that remain. If several "
        "people have paused the scope, end only yours."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("controller", metavar="CONTROLLER", help="its name")
        terminal.add_scope_arguments(parser)
        parser.add_argument(
            "--all", action="store_true", help="every pause, whatever its scope or cluster"
        )
        parser.add_argument("--by", metavar="NAME", help="only the pauses that this person set")
        parser.add_argument("--reason", default="", help="for the audit log")

    def handle(self, *args: Any, **options: Any) -> None:
        scope = (options["namespace"], options["name"])
        if options["all"] and any(scope):
            raise CommandError("--all cannot be combined with --namespace or --name.")
        cluster = options["cluster"]
        controller = terminal.find_controller(
            self.api, options["controller"], options["operator"], cluster
        )
        name, pauses = controller["name"], self._pauses(controller, cluster)
        if cluster or (not options["all"] and self._is_on_several_clusters(controller)):
            pauses = [pause for pause in pauses if pause["cluster"] == cluster]
        chosen = [p for p in pauses if options["all"] or (p["namespace"], p["name"]) == scope]
        if options["by"]:
            chosen = [pause for pause in chosen if pause["by"] == options["by"]]
        elif not options["all"] and len(people := sorted({pause["by"] for pause in chosen})) > 1:
            if (user := self.api.get("status/")["user"]) not in people:
                names = printable(", ".join(people))
                raise CommandError(
                    f"Several people have paused this. Say whose with --by: {names}."
                )
            chosen = [pause for pause in chosen if pause["by"] == user]
        for pause in chosen:
            self.api.call("DELETE", f"pauses/{pause['id']}/", {"reason": options["reason"]})
            self._say(f"Ended {pause['by']}'s pause of {name} ({terminal.scope_of(pause)})")
        if not chosen:
            self._say(f"{name} has no such pause. Name its scope, and its cluster if it has one.")
        for pause in self._pauses(controller, cluster):
            self._say(
                f"Still paused by {pause['by']} ({terminal.scope_of(pause)}): {pause['reason']}"
            )
        if chosen and (controller["state"] != "running" or controller["stale"]):
            self._say(controller["detail"])

    def _is_on_several_clusters(self, controller: Any) -> bool:
        rows = self.api.rows("controllers/", operator=controller["operator"])
        return len({row["cluster"] for row in rows}) > 1

    def _pauses(self, controller: Any, cluster: str | None) -> list[Any]:
        found = self.api.rows("pauses/", operator=controller["operator"], cluster=cluster)
        return [pause for pause in found if pause["controller_name"] == controller["name"]]

    def _say(self, text: str) -> None:
        self.stdout.write(printable(text))
