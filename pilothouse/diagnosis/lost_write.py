"""`lost-write`: run after run sends a field that the API server does not store as it was sent."""

from collections.abc import Iterator
from enum import Enum
from itertools import islice
from typing import NamedTuple

from pilothouse.client.journal import bounded_paths, identity
from pilothouse.client.written import Written
from pilothouse.controller.queue import Work
from pilothouse.controller.run import ObjectRef, Run
from pilothouse.diagnosis.detector import MAX_TRACKED, Detector, DiagnosisContext
from pilothouse.diagnosis.repeats import Repeats
from pilothouse.diagnosis.thresholds import SOON
from pilothouse.diagnosis.triggers import follows_an_edit
from pilothouse.kube.diff import Path, digest
from pilothouse.kube.kind import Key, Kind
from pilothouse.kube.stored_differences import Difference, WriteStyle, stored_differences
from pilothouse.kube.warnings import unknown_fields
from pilothouse.reports.fair_table import FairTable
from pilothouse.reports.findings import Finding
from pilothouse.reports.records import MAX_PATHS, AdmissionRecord
from pilothouse.reports.wording import listed, named


class _Reason(Enum):
    """Why a field was not stored as it was sent. Each value has the reason and the fix."""

    PRUNED = (
        "the API server prunes it, as the kind's schema has no such field",
        "Add the field to the CustomResourceDefinition's schema, or correct its spelling.",
    )
    SUBRESOURCE = (
        "the API server ignores it, as the status and the rest are written apart",
        "Write the status with `patch_status`, and nothing else with that.",
    )
    DROPPED = (
        "it is missing from the stored object: the API server or a mutating webhook drops it",
        "Check the field's spelling, its feature gate, and the kind's mutating webhooks.",
    )
    WEBHOOK = (
        "this operator's webhook {webhook} changes it",
        "Have the reconciler and the webhook agree on the value.",
    )
    REWRITTEN = (
        "the API server or a mutating webhook stores another value",
        "Send the value that is stored, or leave the field to whoever rewrites it.",
    )
    RESPELLED = (
        "the API server stores it in another form, as it does 2048Mi, an empty value or stringData",
        "Compare with the form that is stored, or `apply` without comparing.",
    )
    DEFAULTED = (
        "the API server or a mutating webhook fills it in again with a default",
        "Compare only the fields that you set, or `apply` them without comparing.",
    )


_DISCARDED = (_Reason.PRUNED, _Reason.SUBRESOURCE, _Reason.DROPPED)
# `set_condition` adds this field to every condition. It is harmless if the schema prunes it.
_CONDITION_GENERATION = "status", "conditions", "observedGeneration"


class _Loss(NamedTuple):
    kind: Kind
    key: Key
    path: str
    why: _Reason
    webhook: str
    stored: int  # A digest of the stored value, so that the count restarts if that changes.


class LostWrites(Detector):
    code = "lost-write"
    hides = ("spinning",)

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        # The losses of each run in progress. True means that a loss counts even if the run does not
        # retry.
        self._in_run: dict[ObjectRef, dict[_Loss, bool]] = {}
        self._losses: FairTable[ObjectRef, dict[_Loss, Repeats]] = FairTable(MAX_TRACKED)
        # For each object, the last of our webhooks to patch it, and the paths that it patched.
        self._patches: FairTable[tuple[str, Key], tuple[str, list[str]]] = FairTable(1000)

    def admitted(self, record: AdmissionRecord) -> None:
        if record["paths"]:
            obj = record["kind"], (record["namespace"], record["name"])
            self._patches.put(obj, (record["path"], record["paths"]), owner=record["path"])

    def wrote(self, run: Run, written: Written) -> None:
        has_changed, sent = written.changed != [], written.sent
        is_edited = has_changed and follows_an_edit(run, written.target)
        if written.is_creation or written.is_deletion or is_edited:
            return
        if written.is_status and written.style is WriteStyle.REPLACE:
            sent = {"status": sent.get("status")}  # The API server is meant to ignore the rest.
        has_read = run.journal.has_read(written.resource.kind, written.key[1])
        differences = stored_differences(sent, written.stored, written.style)
        for path, difference in islice(differences, MAX_PATHS):
            if has_changed and path[:2] + path[3:] == _CONDITION_GENERATION:
                continue
            loss = self._loss(written, path, difference)
            # A value that was altered, and not discarded, counts only if the run read the object.
            if loss.why in _DISCARDED or has_read:
                losses = self._in_run.setdefault(run.ref, {})
                if len(losses) < MAX_PATHS:
                    losses[loss] = loss.why in _DISCARDED or _insists(written.style, difference)

    def _loss(self, written: Written, path: Path, difference: Difference) -> _Loss:
        (shown,), _ = bounded_paths([path])
        webhook, patched = self._patches.get((written.resource.kind.kind, written.key)) or ("", [])
        why = _Reason[difference.name]
        is_lost = why in (_Reason.DROPPED, _Reason.REWRITTEN)
        if any(_is_within(shown, each) for each in unknown_fields(written.warnings)):
            why = _Reason.PRUNED
        elif is_lost and written.resource.has_status and (path[0] == "status") != written.is_status:
            why = _Reason.SUBRESOURCE
        elif is_lost and any(_is_within(each, shown) for each in patched):
            why = _Reason.WEBHOOK
        blamed = webhook if why is _Reason.WEBHOOK else ""
        return _Loss(*written.target, shown, why, blamed, digest(written.stored, path))

    def ran(self, run: Run, pending: Work | None) -> None:
        in_run = self._in_run.pop(run.ref, {})
        if run.outcome == "stale":
            return
        earlier, losses = self._losses.pop(run.ref) or {}, {}
        retries = run.outcome == "requeue" and (run.asked_delay or 0) <= SOON
        for loss, always_counts in in_run.items():
            if retries or always_counts:
                losses[loss] = earlier.get(loss) or Repeats(self.clock)
                losses[loss].add()
        if losses:
            self._losses.put(run.ref, losses, owner=run.ref.controller)

    def forget(self, ref: ObjectRef) -> None:
        self._losses.pop(ref)

    def findings(self) -> Iterator[Finding]:
        groups: dict[tuple[str, Kind, _Reason, str], dict[ObjectRef, dict[_Loss, Repeats]]] = {}
        for ref, losses in sorted(self._losses.items()):
            will_run = self.context.controllers[ref.controller].will_run(ref.key)
            for loss, repeats in losses.items():
                if repeats.is_over and not will_run:
                    self.forget(ref)
                elif repeats.is_established:
                    cause = ref.controller, loss.kind, loss.why, loss.webhook
                    groups.setdefault(cause, {}).setdefault(ref, {})[loss] = repeats
        for (name, kind, why, webhook), found in groups.items():
            first, losses = next(iter(found.items()))
            paths, own = sorted({loss.path for loss in losses}), self.context.object_of(first)
            others = list(dict.fromkeys(loss.key for loss in losses if loss[:2] != own))
            where, (reason, fix) = f" of {named(kind, others[:1])}" if others else "", why.value
            yield self.finding_about(
                list(found),
                [kind, why.name, webhook],
                message=f"{name} keeps writing {listed(paths)}{where} for "
                f"{self.context.name(*found)}, and it is never stored as sent: "
                f"{reason.format(webhook=webhook)}.",
                fix=fix,
                since=min(each.since for of_one in found.values() for each in of_one.values()),
                paths=paths,
                related=[identity(kind, *key) for key in others],
                is_writer=True,
            )


def _insists(style: WriteStyle, difference: Difference) -> bool:
    """Return whether the write tries to undo the difference. An `apply` never does."""
    if style is WriteStyle.MERGE:
        return difference is Difference.REWRITTEN
    return style is WriteStyle.REPLACE


def _is_within(path: str, outer: str) -> bool:
    return path == outer or path.startswith((f"{outer}.", f"{outer}["))
