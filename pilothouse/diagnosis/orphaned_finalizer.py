"""`orphaned-finalizer`: an object that has left a controller's selector is stuck on a finalizer.

No watch delivers such an object. It is noted as it leaves, or found by one list when the controller
starts, and then polled.
"""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from pilothouse.cache.store import Change
from pilothouse.controller.activity import Activity
from pilothouse.controller.causes import Cause
from pilothouse.controller.run import Subject
from pilothouse.diagnosis.detector import MOST_FOLLOWED, Detector, DiagnosisContext
from pilothouse.kube import managed_fields
from pilothouse.kube.api import PAGE_SIZE
from pilothouse.kube.errors import ApiError
from pilothouse.kube.kind import Object, deleted_at, group_kind
from pilothouse.kube.selectors import Selector
from pilothouse.reports.fair_table import FairTable
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.wording import listed, named, span

_POLLED_AT_ONCE = 5  # for each controller
_BUILT_IN = re.compile(r"(foregroundDeletion|orphan)$|([\w.-]+\.)?(kubernetes|k8s)\.io/")
_MOST_LISTED = 20_000


class _Stray(NamedTuple):
    finalizers: tuple[str, ...]
    is_ours: bool  # this operator is known to have added them
    deleted_at: float | None


class OrphanedFinalizers(Detector):
    code = "orphaned-finalizer"
    hides = ("stuck-deletion",)

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._strays: FairTable[Subject, _Stray] = FairTable(MOST_FOLLOWED)  # in polling order
        self._listed: set[str] = set()  # controllers, since this manager took the lead

    def triggered(self, subject: Subject, cause: Cause, change: Change) -> None:
        is_its_own = (cause.kind, cause.source) == (self.context.kind_of(subject), subject.key)
        if cause.type == "deselected" and is_its_own:
            self._note(subject, change.new)

    async def poll(self, is_leader: bool) -> float:
        selective = {
            n: a for n, a in self.context.controllers.items() if a.registration.is_selective
        }
        if not is_leader:
            self._listed.clear()
            self._strays.clear()
        for name, activity in selective.items():
            # After an error the controller's own watch is failing too, and that is a finding.
            with suppress(ApiError):
                if activity.sources.active and name not in self._listed:
                    await self._list(name, activity)
                    self._listed.add(name)
                await self._poll_strays(name)
        self.is_blind = len(self._listed) < len(selective)
        return self.limits.finalizer_poll

    async def _poll_strays(self, name: str) -> None:
        own = (subject for subject in self._strays if subject.controller == name)
        for subject in list(islice(own, _POLLED_AT_ONCE)):
            found = await self.context.connection.api.named(
                self.context.kind_of(subject), *subject.key
            )
            self._strays.pop(subject)
            for obj in found:
                self._note(subject, obj)

    async def _list(self, name: str, activity: Activity) -> None:
        api = self.context.connection.api
        resource, pages = await api.discovery.resolve(activity.registration.kind), 0
        for namespace in activity.sources.primary.reflectors:
            async for page, _ in api.pages(resource, namespace, Selector(), metadata_only=True):
                for obj in page:
                    if any(
                        adder == activity.field_manager
                        for _, adder in managed_fields.finalizers(obj)
                    ):
                        metadata = obj["metadata"]
                        self._note(
                            Subject(name, (metadata.get("namespace", ""), metadata["name"])), obj
                        )
                if (pages := pages + 1) * PAGE_SIZE >= _MOST_LISTED and len(page) == PAGE_SIZE:
                    return

    def _note(self, subject: Subject, obj: Object) -> None:
        activity = self.context.controllers[subject.controller]
        held = [each for each in managed_fields.finalizers(obj) if not _BUILT_IN.match(each[0])]
        own = tuple(
            n for n, adder in managed_fields.finalizers(obj) if adder == activity.field_manager
        )
        is_selected = activity.registration.selector.matches(obj["metadata"].get("labels") or {})
        if activity.registration.fields or activity.registration.where:
            is_selected = activity.sources.own(subject.key) is not None
        if (own or held) and not is_selected and self._strays.has_room_for(subject.controller):
            names = own or tuple(name for name, _ in held)
            self._strays.put(
                subject, _Stray(names, bool(own), deleted_at(obj)), owner=subject.controller
            )

    def findings(self) -> Iterator[Finding]:
        groups: dict[tuple[str, tuple[str, ...], bool], list[tuple[float, Subject]]] = {}
        for subject, (finalizers, is_ours, since) in self._strays.items():
            limit = self.limits.deletion_held_for if is_ours else self.limits.deletion_for
            if since and time.time() - since >= limit and not self._is_attended(subject):
                groups.setdefault((subject.controller, finalizers, is_ours), []).append(
                    (since, subject)
                )
        for (name, finalizers, is_ours), found in groups.items():
            found.sort()
            registration = self.context.controllers[name].registration
            keys = [subject.key for _, subject in found]
            whose = f"which {name} added" if is_ours else f"which may be for {name} to remove"
            yield finding(
                "orphaned-finalizer",
                "warning",
                [name, *finalizers, is_ours],
                message=f"The deletion of {named(registration.kind, keys)} has waited for "
                f"{span(time.time() - found[0][0])} on the finalizer {listed(finalizers)}, "
                f"{whose}. It no longer matches the selector {registration.selection}, so {name} "
                "will not run for it.",
                fix="Edit it so that it matches again, and the clean-up runs. To prevent this, "
                "have the reconciler lift its finalizer from an object that no longer matches.",
                since=found[0][0],
                controllers=[name],
                kind=registration.kind,
                objects=keys,
                paths=["metadata.finalizers"],
                writers=[f"{self.context.operator}/{name}"] * is_ours,
            )

    def _is_attended(self, subject: Subject) -> bool:
        """Whether it has come back, or a controller of its kind still has a run to make for it."""
        kind = group_kind(self.context.kind_of(subject))
        alike = (
            a for a in self.context.controllers.values() if group_kind(a.registration.kind) == kind
        )
        is_back = self.context.controllers[subject.controller].sources.own(subject.key)
        return bool(is_back) or any(a.will_run(subject.key) for a in alike)
