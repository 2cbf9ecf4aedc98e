"""Keeps a history for each reconciled object: the children, edits and failures of its runs."""

from collections.abc import Iterator
from functools import lru_cache

from pilothouse.cache.store import Change
from pilothouse.client.written import Written
from pilothouse.controller.activity import Activity
from pilothouse.controller.run import ObjectRef, Run
from pilothouse.diagnosis.detector import DiagnosisContext
from pilothouse.health import growth, unresolved
from pilothouse.health.edits import Edit, Edits
from pilothouse.health.growth import Growth
from pilothouse.health.made_children import MadeChild, may_go
from pilothouse.health.problems import Address, Named, Problem, address_of
from pilothouse.health.status import read_status
from pilothouse.health.unresolved import Unresolved
from pilothouse.kube.conditions import conditions_by_type, shown_text
from pilothouse.kube.kind import Key, Kind
from pilothouse.kube.stored_differences import WriteStyle

MAX_CHILDREN = 1_000  # The limit for one object. Beyond it, the oldest child is dropped.
_NO_HANDLERS = frozenset[str]()


class History:
    """What one controller's runs have done for one object."""

    __slots__ = (
        "called",
        "children",
        "edits",
        "good_run_at",
        "growth",
        "is_unreported",
        "masked",
        "ref",
        "run_at",
        "uid",
        "unresolved",
        "waiting",
    )

    def __init__(self, ref: ObjectRef, uid: str) -> None:
        self.ref, self.uid = ref, uid
        self.edits = Edits()
        self.children: dict[Address, MadeChild] = {}
        self.unresolved: dict[str, Unresolved] | None = None
        self.waiting: Problem | None = None  # What the last run's `Requeue` waits for.
        self.growth: Growth | None = None
        # Maps a condition's message to its fully masked form. Only the run that wrote the message
        # knew all the Secrets in it.
        self.masked: dict[str, str] | None = None
        self.called = _NO_HANDLERS  # The kopf handlers that this leader has called for the object.
        self.run_at = 0.0  # When the last finished run started.
        # When the last run started that did not fail and was not triggered by the object's own
        # runs.
        self.good_run_at = 0.0
        # The history has changed since it was last sent to the dashboard.
        self.is_unreported = False

    def mask(self, text: str) -> str:
        for shown, masked in (self.masked or {}).items():
            text = text.replace(shown, masked)
        return text


class Histories:
    def __init__(self, context: DiagnosisContext) -> None:
        self._context, self._clock = context, context.clock
        self._histories: dict[ObjectRef, History] = {}
        self._makers: dict[Address, History] = {}  # Maps each child to the history that holds it.
        # The children that each run in progress has written, and the kinds that it has added.
        self._written: dict[ObjectRef, set[Address]] = {}
        self._added: dict[ObjectRef, dict[Kind, bool]] = {}
        self.growing: dict[ObjectRef, History] = {}

    def get(self, ref: ObjectRef, uid: str) -> History | None:
        history = self._histories.get(ref)
        return history if history and history.uid == uid else None

    def maker_of(self, child: Address) -> History | None:
        return self._makers.get(child)

    def open(self, ref: ObjectRef) -> History | None:
        """Return the object's history, which may be new, or None if the object is gone."""
        if (entry := self._context.controllers[ref.controller].sources.own(ref.key)) is None:
            return None
        if (history := self.get(ref, entry.uid)) is None:
            self.forget(ref)
            history = self._histories[ref] = History(ref, entry.uid)
        return history

    def forget(self, ref: ObjectRef) -> None:
        self._written.pop(ref, None)
        self._added.pop(ref, None)
        self.growing.pop(ref, None)
        if history := self._histories.pop(ref, None):
            for address in history.children:
                del self._makers[address]

    def edited(self, ref: ObjectRef, activity: Activity, change: Change) -> None:
        if change.writer == activity.field_manager or change.previous is None:
            return
        if not (change.stamp and activity.made(change.stamp)) and (history := self.open(ref)):
            history.is_unreported |= history.edits.note_edit(change, self._clock.now())

    def child_deleted(self, kind: Kind, change: Change) -> None:
        address = address_of(kind, change.entry.key)
        if history := self._makers.get(address):
            child = history.children[address]
            child.seen_at = self._clock.now()
            child.may_go |= read_status(kind, change.new).is_at_rest

    def drop_child(self, address: Address) -> None:
        if history := self._makers.pop(address, None):
            kind = history.children.pop(address).named.kind
            history.is_unreported = True
            if history.growth and history.growth.kind == kind:
                history.growth = None

    def wrote(self, ref: ObjectRef, written: Written) -> None:
        kind, key = written.target
        address = address_of(kind, key)
        if (history := self._histories.get(ref)) and history.unresolved:
            slot = unresolved.key_of(Named(kind, key), "status" * written.is_status)
            history.is_unreported |= history.unresolved.pop(slot, None) is not None
        if written.is_deletion:
            for each in [address, *self._children_inside(address)]:
                self.drop_child(each)
        elif not written.is_status and kind.kind != "Event":
            self._note_child(self.open(ref), address, written)
            self._written.setdefault(ref, set()).add(address)

    def _children_inside(self, deleted: Address) -> Iterator[Address]:
        if deleted[0] == ("", "Namespace"):
            yield from (each for each in self._makers if each[1][0] == deleted[1][1])

    def _note_child(self, history: History | None, address: Address, written: Written) -> None:
        """Record a write to a child.

        An object becomes a child when a run creates it, or when a run writes to it and the run's
        object is among its owners.
        """
        metadata, maker = written.stored["metadata"], self._makers.get(address)
        now, is_new = self._clock.now(), False
        if history and maker is not history and metadata["uid"] != history.uid:
            owners = (each["uid"] for each in metadata.get("ownerReferences") or ())
            is_new = written.is_creation
            if is_new or (maker is None and history.uid in owners):
                run = self._context.controllers[history.ref.controller].runs.get(history.ref.key)
                made_at = run.started_at if run else now
                child = MadeChild(Named(*written.target), made_at if is_new else 0, now)
                self.add_child(maker := history, child)
        if maker is None:
            return
        child = maker.children[address]
        # A write that changed nothing proves that the fields still have the recorded values.
        is_known = written.changed == [] and child.version and not child.changed
        if is_known and not child.missing_since:
            child.seen_at = now
            return
        child.note_write(written, now)
        child.may_go = may_go(written, maker.uid)
        if is_new:
            child.is_maintained = written.style is not WriteStyle.REPLACE
            child.is_replaceable = is_generated = growth.has_generated_name(written)
            child.is_in_series = is_generated or any(
                map(str.isdigit, written.key[1].split("-")[-1])
            )
            if not child.may_go:
                self._added.setdefault(maker.ref, {})[child.named.kind] = is_generated

    def add_child(self, history: History, child: MadeChild) -> None:
        address = child.named.address
        self.drop_child(address)
        if len(history.children) >= MAX_CHILDREN:
            del history.children[oldest := next(iter(history.children))], self._makers[oldest]
        history.children[address], self._makers[address] = child, history
        history.is_unreported = True

    def ran(self, run: Run) -> None:
        written, added = self._written.pop(run.ref, set()), self._added.pop(run.ref, {})
        history = self.get(run.ref, run.uid) or self.open(run.ref)
        if history is None or history.uid != run.uid:
            return
        history.is_unreported |= history.edits.note_run(run)
        history.run_at = run.started_at
        if run.outcome in ("success", "requeue") and not run.work.is_self_triggered:
            history.good_run_at = run.started_at
        if history.unresolved or run.journal.refused:
            found = unresolved.after_run(history.unresolved or {}, run, history.edits.last)
            history.unresolved = found or None
        if not run.is_background:
            history.waiting = _waiting(run, history.waiting)
        if added or history.growth:
            history.growth = growth.after_run(history.growth, run, added)
            if history.growth and history.growth.is_established:
                self.growing[run.ref] = history
                history.edits.is_asked = False  # No single edit explains so many runs.
        if run.context.masks.secrets or run.context.masks.refusals:
            self._mask_conditions(history, run)
        if history.children:
            self._note_subresources(run)
            self._review_children(history, run, written)
        if run.registration.runs_kopf:
            history.called = _union(history.called, *(e["name"] for e in run.journal.tasks))

    def _note_subresources(self, run: Run) -> None:
        """Record the run's evictions and scale writes, whose responses do not hold the object."""
        for write in run.journal.writes.items:
            if write["verb"].endswith(("_eviction", "_scale")) and 200 <= write["status"] < 300:
                address = Named.of(write).address
                if write["verb"].endswith("_eviction"):
                    self.drop_child(address)
                elif maker := self._makers.get(address):
                    maker.children[address].forget_field(("spec", "replicas"))

    def _review_children(self, history: History, run: Run, written: set[Address]) -> None:
        """Update which children the runs maintain, and drop those that a new spec does not need.

        A maintained child is not needed if the first run after an edit neither read nor wrote it.
        """
        is_new_spec = _answers_an_edit(run, history.edits.last)
        is_periodic = any(each.type in ("period", "requeue") for each in run.work.causes)
        for address, child in list(history.children.items()):
            if address in written and child.made_at >= run.started_at:
                child.is_replaceable |= is_periodic
                # Ansible's module looks for an object before it creates one.
                has_read = run.journal.has_read(child.named.kind, child.named.key[1])
                child.is_maintained |= has_read or run.registration.runs_ansible
            elif not child.is_maintained:
                child.is_maintained = _has_looked_for(run, *child.named)
            elif is_new_spec and address not in written and not _has_looked_for(run, *child.named):
                self.drop_child(address)

    def _mask_conditions(self, history: History, run: Run) -> None:
        """Mask the conditions' messages with the Secrets that the run has read.

        This cannot be done later, because the process remembers only distinctive Secret values.
        """
        entry = self._context.controllers[run.ref.controller].sources.own(run.ref.key)
        conditions = conditions_by_type(entry.load()).values() if entry else ()
        masked = {}
        for message in (each.get("message") for each in conditions):
            shown = shown_text(message)
            with run.context.masks.in_use():
                in_run = shown_text(message)
            if in_run != shown or shown in (history.masked or {}):
                masked[shown] = (history.masked or {}).get(shown, in_run)
        history.masked = masked or None


def _waiting(run: Run, earlier: Problem | None) -> Problem | None:
    if not run.waiting_for:
        return None
    since, text = earlier.since if earlier else run.started_at, run.waiting_for
    return Problem("waiting", "progressing", f"It is waiting: {text}", since, run_at=run.started_at)


def _answers_an_edit(run: Run, edit: Edit | None) -> bool:
    """Return whether this is the first run after a spec edit, and it finished its work.

    kopf's runs never count. A kopf handler deals with one change, so its run does not show every
    child that the spec needs.
    """
    is_first = edit is not None and edit.is_to_spec and edit.is_followed and edit.runs == 1
    is_good = run.outcome in ("success", "requeue") and not run.waiting_for
    return is_first and is_good and not run.registration.runs_kopf


def _has_looked_for(run: Run, kind: Kind, key: Key) -> bool:
    """Return whether the run read the child, or sent any write to it."""
    sent = ((each["kind"], each["name"]) for each in run.journal.writes.items)
    has_read = run.journal.has_read(kind, key[1]) or run.context.seen.get(kind, key)
    return bool(has_read) or (kind.kind, key[1]) in sent


@lru_cache(maxsize=256)
def _union(called: frozenset[str], *names: str) -> frozenset[str]:
    """Return the union. Objects with the same handlers share one set, to save memory."""
    return called.union(names)
