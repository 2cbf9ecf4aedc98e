"""`mapper-failing` and `detector-failing`: a function that runs for each event raises an error."""

from collections.abc import Iterator

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.diagnosis.detector import Detector
from pilothouse.handlers.crashes import Crashes, Role
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.wording import named

_MISSING_FIELD = "Fix the function. A field that it reads may be missing."
# The message and the fix, for each role of a function that raises.
_TEXTS = {
    Role.DETECTOR: (
        "Pilothouse's own {name} raised, so it may have missed something.",
        "This is a fault in Pilothouse. Report it with the traceback.",
    ),
    Role.MAPPER: (
        "{controller} is losing events: its mapper {name} raises on {objects}, so no object runs "
        "for those changes.",
        "Fix the mapper. Meanwhile Reconcile all runs the objects that were missed.",
    ),
    Role.SELECTOR: (
        "{controller} does not run for {objects}, because its `where` function {name} raises.",
        _MISSING_FIELD,
    ),
    Role.INDEX: (
        "The index {name} raises on {objects}, so lists and watches that use it fail or miss them.",
        _MISSING_FIELD,
    ),
    Role.FILTER: (
        "The filter {name} of {controller} raises on {objects}, so it lets those updates through.",
        _MISSING_FIELD,
    ),
}


class FailingMappers(Detector):
    code = "mapper-failing"

    def changed(self, informer: Informer, change: Change) -> None:
        if change.event == "deleted":
            self.context.index_crashes.forget(informer.kind, change.entry.key)

    def findings(self) -> Iterator[Finding]:
        yield from crashed(self.context.index_crashes)
        for name, activity in self.context.controllers.items():
            yield from crashed(activity.sources.crashes, name)


def crashed(crashes: Crashes, controller: str = "") -> Iterator[Finding]:
    """Yield one finding for each function that has raised lately."""
    for (role, name, kind), crash in crashes.current().items():
        keys = sorted(filter(None, crash.until))
        text, fix = _TEXTS[role]
        objects = named(kind, keys) if kind else ""
        message = text.format(controller=controller, name=name, objects=objects)
        yield finding(
            "detector-failing" if role is Role.DETECTOR else "mapper-failing",
            "warning" if role in (Role.FILTER, Role.DETECTOR) else "error",
            [controller, role, name, kind],
            message=f"{message} {crash.error}",
            fix=fix,
            since=crash.since,
            controllers=filter(None, [controller]),
            kind=kind,
            objects=keys,
            snippet=crash.traceback,
        )
