"""`pilothouse resume`."""

from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from controllers_app import actions
from controllers_app.fleet import effects
from controllers_app.fleet.status import Fleet
from controllers_app.models import Pause
from dashboard.management import terminal


class Command(terminal.TerminalCommand):
    help = "Lift your pause of exactly this scope, or else the only one. Lists those that remain."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("controller", metavar="CONTROLLER", help="its name")
        terminal.add_scope_arguments(parser)
        parser.add_argument("--all", action="store_true", help="every pause, whatever its scope")
        parser.add_argument("--by", metavar="NAME", help="only the pauses that this person set")
        parser.add_argument("--reason", default="", help="for the audit log")

    def handle(self, *args: Any, **options: Any) -> None:
        scope = (options["namespace"], options["name"])
        if options["all"] and any(scope):
            raise CommandError("--all cannot be combined with --namespace or --name.")
        controller = terminal.find_controller(options["controller"], options["operator"])
        pauses = Pause.objects.active().filter(controller=controller)
        chosen = [p for p in pauses.all() if options["all"] or (p.namespace, p.name) == scope]
        if options["by"]:
            chosen = [pause for pause in chosen if pause.by == options["by"]]
        elif not options["all"]:
            chosen = [pause for pause in chosen if pause.by == self.actor] or chosen
            if len(people := sorted({pause.by for pause in chosen})) > 1:
                names = ", ".join(people)
                raise CommandError(
                    f"Several people have paused this. Say whose with --by: {names}."
                )
        for pause in chosen:
            actions.resume(pause, by=self.actor, reason=options["reason"])
            self.stdout.write(f"Ended {pause.by}'s pause of {controller} ({pause.scope})")
        if not chosen:
            self.stdout.write(f"{controller} has no such pause.")
        for pause in pauses.all():
            self.stdout.write(f"Still paused by {pause.by} ({pause.scope}): {pause.reason}")
        if chosen and (obstacle := effects.obstacle(Fleet(), controller)):
            self.stdout.write(obstacle)
