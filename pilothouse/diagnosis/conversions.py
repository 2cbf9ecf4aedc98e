"""`conversion-failing`: a conversion raises, which fails every read and write that needs it."""

from collections.abc import Iterator

from pilothouse.diagnosis.detector import Detector
from pilothouse.handlers.crashes import SHOWN_FOR
from pilothouse.registry.conversions import CONVERT_PATH
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.grouping import group_by
from pilothouse.reports.wording import named


class FailingConversions(Detector):
    code = "conversion-failing"
    on_standby = True  # Every replica answers the API server.

    def findings(self) -> Iterator[Finding]:
        port = self.context.webhook_port
        conversions = port.server.conversions if port else None
        failures = dict(conversions.failures.items()) if conversions else {}
        # A deleted object is never converted again, so failures must also expire with time.
        recent = [slot for slot, f in failures.items() if self.clock.since(f.last_at) < SHOWN_FOR]
        for (kind, target), slots in group_by(recent, lambda slot: (slot[0], slot[2])).items():
            slots.reverse()
            keys, latest = [key for _, key, _ in slots], failures[slots[0]]
            version = target.rpartition("/")[2]
            yield finding(
                "conversion-failing",
                "error",
                [kind, target],
                message=f"{named(kind, keys)} cannot be converted from {kind.version} to "
                f"{version}: {latest.error.rstrip('.')}.\n"
                "Each request that needs this fails. If the object is stored, so does every list "
                f"and watch of {kind.kind} as {version} that would include it.",
                fix="Fix the conversion, which must work on any object, even one that lacks "
                "fields. `pilothouse.testing.assert_round_trip` tries it with no cluster.",
                since=min(failures[slot].since for slot in slots),
                kind=kind,
                objects=keys,
                webhook=CONVERT_PATH,
                snippet=latest.traceback,
            )
