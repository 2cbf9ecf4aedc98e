"""`mapper-failing` and `detector-failing`: code that runs for each event raises."""

from collections.abc import Iterator

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.diagnosis.detector import Detector
from pilothouse.handlers.crashes import Crashes, Role
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.wording import named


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
        if role is Role.DETECTOR or kind is None:
            message = f"Pilothouse's own {name} raised, so it may have missed something."
            fix = "This is a fault in Pilothouse. Report it with the traceback."
        elif role is Role.MAPPER:
            message = (
                f"{controller} is losing events: its mapper {name} raises on {named(kind, keys)}, "
                "so no object runs for those changes."
            )
            fix = "Fix the mapper. Meanwhile Reconcile all runs the objects that were missed."
        elif role is Role.SELECTOR:
            message = (
                f"{controller} does not run for {named(kind, keys)}, because its `where` "
                f"function {name} raises on that."
            )
            fix = "Fix the function. A field that it reads may be missing."
        elif role is Role.INDEX:
            effect = "lists by that index fail on such objects, or skip them"
            if controller:
                effect = f"{controller} misses changes to the objects that it refers to"
            message = f"The index {name} raises on {named(kind, keys)}, so {effect}."
            fix = "Fix the index's function. A field that it reads may be missing."
        else:
            message = (
                f"The filter {name} of {controller} raises on {named(kind, keys)}, so it lets "
                "those updates through."
            )
            fix = "Fix the filter. A field that it reads may be missing from either version."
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
