"""`pilothouse status`."""

from typing import Any

from dashboard.management import terminal
from dashboard.management.tables import printable, table


class Command(terminal.ApiCommand):
    help = "Print the verdict, the problems behind it, and each controller's state."
    prints_json = True

    def handle(self, *args: Any, **options: Any) -> None:
        status, controllers = self.api.get("status/"), list(self.api.rows("controllers/"))
        if options["json"]:
            return self.write_json(status | {"controllers": controllers})
        parts = [printable(status["sentence"])]
        if problems := [(p["severity"], p["title"], p["detail"]) for p in status["problems"]]:
            parts.append(table([("SEVERITY", "PROBLEM", "DETAIL"), *problems]))
        if rows := sorted(map(_row, controllers)):
            parts.append(
                table([("OPERATOR", "CONTROLLER", "KIND", "STATE", "QUEUE", "FAILING"), *rows])
            )
        return self.stdout.write("\n\n".join(parts))


def _row(each: Any) -> tuple[str, ...]:
    is_unknown = each["stale"] or each["alive"] is None
    state = "unknown" if is_unknown else each["state"]
    if pause := each["pause_state"]:
        state += ", partly paused" if pause == "partial" else f", {pause}"
    is_reported = not is_unknown and each["state"] in ("running", "waiting")
    figures = [str(each[name]) if is_reported else "-" for name in ("queue_depth", "failing_count")]
    if each.get("scraped"):
        state, figures[1] = f"{state} (scraped)", "-"
    return each["operator"], each["name"], each["kind"], state, *figures
