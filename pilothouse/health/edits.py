"""Tracks what triggered an object's runs, to report its `last_edit` and `unasked` changes."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

from pilothouse.cache.store import Change, version_number
from pilothouse.client.journal import bounded_paths
from pilothouse.controller.causes import are_reports
from pilothouse.controller.origins import SCHEDULED, settles
from pilothouse.controller.run import Run
from pilothouse.kube.diff import Path, has_spec_path
from pilothouse.reports.changes import NOTE_ANNOTATIONS
from pilothouse.reports.health import MAX_WROTE, LastEdit, Wrote
from pilothouse.reports.records import Write
from pilothouse.reports.text import clip

MAX_UNASKED = 10


class MadeChange(NamedTuple):
    """A `Wrote` in a form that takes less memory."""

    api_version: str
    kind: str
    namespace: str
    name: str
    verb: str
    paths: tuple[str, ...]
    changed: bool | None
    run_at: float

    @classmethod
    def of(cls, write: Write | Wrote, run_at: float) -> Self:
        is_created = write.get("status") == 201
        # A creation sets every field, so listing its paths would not help.
        paths = () if is_created else _shared(tuple(write["paths"]))
        # An eviction or a token request also gets a 201, but its `changed` is None.
        verb = "create" if is_created and write["changed"] else write["verb"]
        named = write["api_version"], write["kind"], write["namespace"], write["name"]
        return cls(*named, verb, paths, write["changed"], run_at)

    def as_wrote(self) -> Wrote:
        return {
            "api_version": self.api_version,
            "kind": self.kind,
            "namespace": self.namespace,
            "name": self.name,
            "verb": self.verb,
            "paths": list(self.paths),
            "changed": self.changed,
            "run_at": self.run_at,
        }


@dataclass(slots=True)
class Edit:
    at: float
    writer: str | None
    paths: tuple[str, ...]
    runs: int = 0
    wrote: tuple[MadeChange, ...] = ()
    is_followed: bool = False  # More runs may still be counted towards this edit.
    version: str = ""
    is_to_spec: bool = False
    # The previous edit. It is restored if this edit turns out to be the controller's own write.
    previous: "Edit | None" = None

    @classmethod
    def from_report(cls, edit: LastEdit) -> Self:
        wrote = tuple(MadeChange.of(each, each["run_at"]) for each in edit["wrote"])
        return cls(edit["at"], edit["writer"], tuple(edit["paths"]), edit["runs"], wrote)

    def as_report(self) -> LastEdit:
        return {
            "at": self.at,
            "writer": self.writer,
            "paths": list(self.paths),
            "runs": self.runs,
            "wrote": [each.as_wrote() for each in self.wrote],
        }


class Edits:
    __slots__ = ("is_asked", "is_settled", "last", "unasked")

    def __init__(self) -> None:
        self.last: Edit | None = None
        self.unasked: tuple[MadeChange, ...] = ()  # The newest comes first.
        self.is_asked = False  # Another writer's change began the current series of runs.
        self.is_settled = True  # The runs have finished the work that this change asked for.

    def note_edit(self, change: Change, now: float) -> bool:
        """Record another writer's change to the object. Return whether it is a new edit."""
        version, last = change.entry.version, self.last
        if last and version_number(version) <= version_number(last.version):
            return False
        if not (paths := [path for path in change.paths if is_edit(path)]):
            return False
        if last:
            last.previous = None
        writer = change.writer and clip(change.writer, 200)
        self.last = Edit(now, writer, _shared(tuple(bounded_paths(paths)[0])), previous=last)
        self.last.version, self.last.is_to_spec = version, has_spec_path(change.paths)
        self.last.is_followed = True
        return True

    def note_run(self, run: Run) -> bool:
        """Record a finished run. Return whether the object's report has changed."""
        if self.last and (run.uid, self.last.version) in run.journal.changes:
            # The edit was this run's own write. The watch delivered it before the API server
            # replied.
            self.last = self.last.previous
        last, causes = self.last, run.work.causes
        follows = last is not None and last.is_followed and last.at <= run.started_at
        # If a filter dropped the edit, the next run counts as the edit's first run.
        writes = _changes_of(run)
        is_first = follows and last is not None and last.runs == 0
        is_first &= bool(writes) or not run.is_background
        if is_first or any(each.is_request for each in causes):
            follows = follows and (is_first or not self.is_settled)
            self.is_asked, self.is_settled = True, False
        elif self.is_settled and any(each.type in SCHEDULED for each in causes):
            self.is_asked = follows = False
        if is_first or not run.is_background:
            self.is_settled |= settles(run)
        if last and last.runs and not follows:
            last.is_followed = False

        if last and follows and (writes or not run.is_background):
            changes = [MadeChange.of(each, run.started_at) for each in writes]
            last.runs += 1
            last.wrote = (*last.wrote, *changes)[:MAX_WROTE]
            return len(last.wrote) < MAX_WROTE or last.runs < MAX_WROTE
        if self.is_asked or not writes:
            return False
        own = run.registration.kind.kind, *run.work.key
        # A write whose effect is not known is left out, as it may have changed nothing.
        changes = [MadeChange.of(each, run.started_at) for each in writes if each["changed"]]
        of_children = [each for each in changes if each[1:4] != own]
        if of_children:
            earlier = [e for e in self.unasked if not any(e[:6] == new[:6] for new in of_children)]
            self.unasked = (*of_children, *earlier)[:MAX_UNASKED]
            return True
        return False


def is_edit(path: Path) -> bool:
    if path[0] != "metadata":
        return path[0] != "status"
    is_note = path[1] == "annotations" and str(path[-1]).startswith(NOTE_ANNOTATIONS)
    return path[1] in ("labels", "annotations") and not is_note


def _changes_of(run: Run) -> list[Write]:
    """Return the run's writes that may have changed something.

    Events are left out. So are writes of only the status or the bookkeeping annotations of the
    run's own object.
    """
    own = run.registration.kind.kind, *run.work.key
    found = []
    for write in run.journal.writes.items:
        if not 200 <= write["status"] < 300 or write["changed"] is False:
            continue
        is_own = (write["kind"], write["namespace"], write["name"]) == own
        is_bookkeeping = write["verb"] != "delete" and are_reports(tuple(write["paths"]))
        if write["kind"] != "Event" and not (is_own and is_bookkeeping):
            found.append(write)
    return found


@lru_cache(maxsize=256)
def _shared(paths: tuple[str, ...]) -> tuple[str, ...]:
    """Return one shared copy of equal tuples of paths, to save memory."""
    return paths
