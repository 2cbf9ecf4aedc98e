"""`orphaned-finalizer`: an object that has left a controller's selector is stuck on a finalizer.

No watch delivers such an object. The detector notes the object when it leaves the selector, or
finds it with one list request when the controller starts. It then polls the object.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from pilothouse.cache.store import Change
from pilothouse.controller.activity import Activity
from pilothouse.controller.causes import Cause
from pilothouse.controller.run import ObjectRef
from pilothouse.diagnosis.detector import MAX_TRACKED, Detector, DiagnosisContext
from pilothouse.diagnosis.thresholds import OVERDUE, PATIENCE, SOON
from pilothouse.kube import managed_fields
from pilothouse.kube.api import PAGE_SIZE
from pilothouse.kube.errors import ApiError
from pilothouse.kube.kind import Object, deleted_at, group_kind
from pilothouse.kube.selectors import Selector
from pilothouse.reports.fair_table import FairTable
from pilothouse.reports.findings import Finding
from pilothouse.reports.wording import listed, span

_POLLED_AT_ONCE = 5  # The most objects of one controller that a poll reads.
_BUILT_IN = re.compile(r"(foregroundDeletion|orphan)$|([\w.-]+\.)?(kubernetes|k8s)\.io/")
_MAX_LISTED = 20_000
_ADVICE = {  # By whether the controller has `on_delete`.
    True: "Its History shows whether `on_delete` has given up on it, and why.",
    False: "To prevent this, give the controller an `on_delete` function.",
}


class _Deselected(NamedTuple):
    finalizers: tuple[str, ...]
    is_ours: bool  # The controller is known to have added the finalizers.
    deleted_at: float | None


class OrphanedFinalizers(Detector):
    code = "orphaned-finalizer"
    hides = ("stuck-deletion",)

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        # The table is kept in polling order.
        self._objects: FairTable[ObjectRef, _Deselected] = FairTable(MAX_TRACKED)
        # The controllers whose objects have been listed since this manager became the leader.
        self._listed: set[str] = set()

    def triggered(self, ref: ObjectRef, cause: Cause, change: Change) -> None:
        is_its_own = (cause.kind, cause.source) == self.context.object_of(ref)
        if cause.type == "deselected" and is_its_own:
            self._note(ref, change.new)

    async def poll(self, is_leader: bool) -> float:
        selective = [a for a in self.context.controllers.values() if a.registration.is_selective]
        if not is_leader:
            self._listed.clear()
            self._objects.clear()
        for activity in selective:
            name = activity.registration.name
            # If a request fails, the controller's own watch fails too, and `watch-failing` reports
            # it.
            with suppress(ApiError):
                if activity.sources.active and name not in self._listed:
                    await self._list(activity)
                    self._listed.add(name)
                own = (ref for ref in self._objects if ref.controller == name)
                for ref in list(islice(own, _POLLED_AT_ONCE)):
                    await self._read_again(ref)
        self.is_unchecked = len(self._listed) < len(selective)
        return SOON

    async def _read_again(self, ref: ObjectRef) -> None:
        found = await self.context.connection.api.named(self.context.kind_of(ref), *ref.key)
        self._objects.pop(ref)
        for obj in found:
            self._note(ref, obj)

    async def _list(self, activity: Activity) -> None:
        api, registration = self.context.connection.api, activity.registration
        resource, pages = await api.discovery.resolve(registration.kind), 0
        for namespace in [each.namespace for each in activity.sources.primary.awaited()]:
            async for page, _ in api.pages(resource, namespace, Selector(), metadata_only=True):
                for obj in page:
                    if activity.field_manager in dict(managed_fields.finalizers(obj)).values():
                        key = obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
                        self._note(ObjectRef(registration.name, key), obj)
                if (pages := pages + 1) * PAGE_SIZE >= _MAX_LISTED and len(page) == PAGE_SIZE:
                    return

    def _note(self, ref: ObjectRef, obj: Object) -> None:
        activity = self.context.controllers[ref.controller]
        held = managed_fields.finalizers(obj)
        own = tuple(name for name, adder in held if adder == activity.field_manager)
        names = own or tuple(name for name, _ in held if not _BUILT_IN.match(name))
        is_selected = activity.registration.selector.matches(obj["metadata"].get("labels") or {})
        if activity.registration.fields or activity.registration.where:
            is_selected = activity.sources.own(ref.key) is not None
        if names and not is_selected and self._objects.has_room_for(ref.controller):
            deselected = _Deselected(names, bool(own), deleted_at(obj))
            self._objects.put(ref, deselected, owner=ref.controller)

    def findings(self) -> Iterator[Finding]:
        groups: dict[tuple[str, tuple[str, ...], bool], list[tuple[float, ObjectRef]]] = {}
        for ref, (finalizers, is_ours, since) in self._objects.items():
            has_waited = since and self.clock.since(since) >= (PATIENCE if is_ours else OVERDUE)
            if since and has_waited and not self._will_be_run(ref):
                cause = ref.controller, finalizers, is_ours
                groups.setdefault(cause, []).append((since, ref))
        for (name, finalizers, is_ours), found in groups.items():
            since, refs = min(found)[0], [ref for _, ref in sorted(found)]
            registration = self.context.controllers[name].registration
            selection, advice = registration.selection, _ADVICE[bool(registration.on_delete)]
            whose = f"which {name} added" if is_ours else f"which may be for {name} to remove"
            yield self.finding_about(
                refs,
                [*finalizers, is_ours],
                message=f"The deletion of {self.context.name(*refs)} has waited for "
                f"{span(self.clock.since(since))} on the finalizer {listed(finalizers)}, {whose}. "
                f"It no longer matches the selector {selection}, so {name} will not run for it.",
                fix=f"Edit it so that it matches again, and the clean-up runs. {advice}",
                since=since,
                paths=["metadata.finalizers"],
                is_writer=is_ours,
            )

    def _will_be_run(self, ref: ObjectRef) -> bool:
        """Return whether the object is selected again, or any controller will run for it."""
        kind, controllers = group_kind(self.context.kind_of(ref)), self.context.controllers
        alike = (
            each for each in controllers.values() if group_kind(each.registration.kind) == kind
        )
        is_back = controllers[ref.controller].sources.own(ref.key)
        return bool(is_back) or any(each.will_run(ref.key) for each in alike)
