"""`mapper-failing` and `detector-failing`: code that runs for each event raises."""

from collections.abc import Iterator

from pilothouse.diagnosis.detector import Detector
from pilothouse.handlers.crashes import Crashes, Role
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.wording import named


class FailingMappers(Detector):
    code = "mapper-failing"

    def findings(self) -> Iterator[Finding]:
        for name, activity in self.scene.controllers.items():
            yield from crashed(activity.sources.crashes, name)


def crashed(crashes: Crashes, controller: str = "") -> Iterator[Finding]:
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
            fix = "Mend the mapper. Meanwhile Reconcile all runs the objects that were missed."
        else:
            message = (
                f"The filter {name} of {controller} raises on {named(kind, keys)}, so it lets "
                "those updates through."
            )
            fix = "Mend the filter. A field that it reads may be missing from either version."
        yield finding(
            "detector-failing" if role is Role.DETECTOR else "mapper-failing",
            "error" if role is Role.MAPPER else "warning",
            [controller, role, name, kind],
            message=f"{message} {crash.error}",
            fix=fix,
            since=crash.since,
            controllers=filter(None, [controller]),
            kind=kind,
            objects=keys,
            snippet=crash.traceback,
        )
