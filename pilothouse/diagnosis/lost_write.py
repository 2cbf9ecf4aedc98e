"""`lost-write`: run after run sends a field that the API server does not store as it was sent."""

import time
from collections.abc import Iterator
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from pilothouse.client.journal import bounded_paths, identity
from pilothouse.client.written import Written
from pilothouse.controller.queue import Work
from pilothouse.controller.run import Run, Subject
from pilothouse.diagnosis.detector import MOST_FOLLOWED, Detector, DiagnosisContext
from pilothouse.diagnosis.evidence import Repeats, answers_an_edit
from pilothouse.kube.diff import Path, digest
from pilothouse.kube.kind import Key, Kind
from pilothouse.kube.unstored import Fate, Style, unstored
from pilothouse.kube.warnings import unknown_fields
from pilothouse.reports.fair_table import FairTable
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.records import MAX_PATHS, AdmissionRecord
from pilothouse.reports.wording import listed, named

_SOON = 5  # seconds; a run that asks for a longer wait is polling, and not retrying
_QUIET = 60  # seconds with no run to come, after which it is over


class Why(Enum):
    """What became of the field, and the fix."""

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


class _Counts(Enum):
    ALWAYS = auto()
    IF_THE_RUN_RETRIES = auto()
    NEVER = auto()


class _Loss(NamedTuple):
    kind: Kind
    key: Key
    path: str
    why: Why
    webhook: str
    stored: int  # a digest, so that the count starts again if the field does change


class LostWrites(Detector):
    code = "lost-write"
    hides = ("spinning",)

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._seen: dict[Subject, dict[_Loss, _Counts]] = {}  # by each run under way
        self._losses: FairTable[Subject, dict[_Loss, Repeats]] = FairTable(MOST_FOLLOWED)
        self._patches: FairTable[tuple[str, Key], tuple[str, list[str]]] = FairTable(1000)

    def admitted(self, record: AdmissionRecord) -> None:
        if record["paths"]:
            slot = record["kind"], (record["namespace"], record["name"])
            self._patches.put(slot, (record["path"], record["paths"]), owner=record["path"])

    def wrote(self, run: Run, written: Written) -> None:
        if written.is_creation or written.is_deletion:
            return
        has_read = run.journal.has_read(written.resource.kind, written.key[1])
        for path, fate in islice(_differences(written), MAX_PATHS):
            # `set_condition` adds that field itself, and does without it.
            is_generation = path[:2] + path[3:] == ("status", "conditions", "observedGeneration")
            if is_generation and written.changed != []:
                continue
            loss = self._loss(written, path, fate)
            counts = _counts(loss.why, has_read, written.style)
            if counts is _Counts.NEVER or (
                written.changed != [] and answers_an_edit(run, written.target)
            ):
                continue
            if len(seen := self._seen.setdefault(run.subject, {})) < MAX_PATHS:
                seen[loss] = counts

    def _loss(self, written: Written, path: Path, fate: Fate) -> _Loss:
        (shown,), _ = bounded_paths([path])
        webhook, patched = self._patches.get((written.resource.kind.kind, written.key)) or ("", [])
        why = Why[fate.name]
        if any(_is_within(shown, each) for each in unknown_fields(written.warnings)):
            why = Why.PRUNED
        elif written.resource.has_status and (path[0] == "status") != written.is_status:
            why = Why.SUBRESOURCE if fate in (Fate.DROPPED, Fate.REWRITTEN) else why
        elif fate in (Fate.DROPPED, Fate.REWRITTEN) and any(
            _is_within(each, shown) for each in patched
        ):
            why = Why.WEBHOOK
        blamed = webhook if why is Why.WEBHOOK else ""
        return _Loss(*written.target, shown, why, blamed, digest(written.stored, path))

    def ran(self, run: Run, pending: Work | None) -> None:
        seen = self._seen.pop(run.subject, {})
        if run.outcome == "stale" or not (seen or run.subject in self._losses):
            return
        earlier, losses = self._losses.pop(run.subject) or {}, {}
        retries = run.outcome == "requeue" and (run.asked_delay or 0) <= _SOON
        for loss, counts in seen.items():
            if retries or counts is _Counts.ALWAYS:
                losses[loss] = earlier.get(loss) or Repeats()
                losses[loss].add()
        if losses:
            self._losses.put(run.subject, losses, owner=run.subject.controller)

    def forget(self, subject: Subject) -> None:
        self._losses.pop(subject)

    def findings(self) -> Iterator[Finding]:
        groups: dict[tuple[str, Kind, Why, str], dict[Subject, dict[_Loss, Repeats]]] = {}
        for subject, losses in sorted(self._losses.items()):
            will_run = self.context.controllers[subject.controller].will_run(subject.key)
            for loss, repeats in losses.items():
                if not will_run and time.time() - repeats.last_at > _QUIET:
                    self.forget(subject)
                elif repeats.reached(self.limits.lost_writes, self.limits.lost_writes_for):
                    cause = subject.controller, loss.kind, loss.why, loss.webhook
                    groups.setdefault(cause, {}).setdefault(subject, {})[loss] = repeats
        for (name, target, why, webhook), found in groups.items():
            first, losses = next(iter(found.items()))
            kind, keys = self.context.kind_of(first), [subject.key for subject in found]
            paths = sorted({loss.path for loss in losses})
            others = [loss.key for loss in losses if (target, loss.key) != (kind, first.key)]
            reason, fix = why.value
            yield finding(
                "lost-write",
                "warning",
                [name, target, why.name, webhook],
                message=f"{name} keeps writing {listed(paths)}"
                + (f" of {named(target, others[:1])}" if others else "")
                + f" for {named(kind, keys)}, and it never sticks: "
                f"{reason.format(webhook=webhook)}.",
                fix=fix,
                since=min(each.since for all_of in found.values() for each in all_of.values()),
                controllers=[name],
                kind=kind,
                objects=keys,
                paths=paths,
                writers=[f"{self.context.operator}/{name}"],
                related=[identity(target, *key) for key in dict.fromkeys(others)],
            )


def _counts(why: Why, has_read: bool, style: Style) -> _Counts:
    """A difference that loses no data is a fault only in a reconciler that compares and retries."""
    if why in (Why.RESPELLED, Why.DEFAULTED):
        if not has_read:
            return _Counts.NEVER
        return _Counts.ALWAYS if style is Style.REPLACE else _Counts.IF_THE_RUN_RETRIES
    if why in (Why.REWRITTEN, Why.WEBHOOK) and (style is Style.APPLY or not has_read):
        return _Counts.IF_THE_RUN_RETRIES
    return _Counts.ALWAYS


def _differences(written: Written) -> Iterator[tuple[Path, Fate]]:
    sent = written.sent
    if written.is_status and written.style is Style.REPLACE:
        sent = {"status": sent.get("status")}  # the rest only comes along
    return unstored(sent, written.stored, written.style)


def _is_within(path: str, outer: str) -> bool:
    return path == outer or path.startswith((f"{outer}.", f"{outer}["))
