"""`shared-child`: the runs of two objects keep undoing each other's writes to a third object."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from pilothouse.client.journal import bounded_paths, identity
from pilothouse.client.written import Written
from pilothouse.controller.run import ObjectRef, Run
from pilothouse.diagnosis.detector import MAX_TRACKED, Detector, DiagnosisContext
from pilothouse.diagnosis.repeats import Repeats
from pilothouse.diagnosis.triggers import follows_an_edit
from pilothouse.kube.diff import Path, changed_paths, digest
from pilothouse.kube.kind import Key, Kind
from pilothouse.reports.fair_table import FairTable
from pilothouse.reports.findings import MAX_OBJECTS, Finding, finding
from pilothouse.reports.grouping import group_by
from pilothouse.reports.records import MAX_PATHS
from pilothouse.reports.wording import listed, named

_MAX_SHARED = 500
_MAX_FIELDS = 200  # The most fields that are tracked for one child.
_MAX_WANTED = 1000  # The most wanted values that are tracked for one child.
_ABSENT = digest({}, ("",))

# The flag is true for the status, which is written apart from the rest.
_Child = tuple[Kind, Key, bool]


@dataclass(slots=True)
class _Shared:
    """A child that the runs of several objects write. Most such children are healthy."""

    undos: Repeats
    # A digest of each field's value, with the object whose run set it.
    fields: dict[Path, tuple[int, ObjectRef]] = field(default_factory=dict)
    # A digest of the value that each object's runs last wanted for each field.
    wanted: dict[tuple[ObjectRef, Path], int] = field(default_factory=dict)
    rivals: set[ObjectRef] = field(default_factory=set)
    paths: set[Path] = field(default_factory=set)

    def note(self, author: ObjectRef, written: Written) -> list[tuple[ObjectRef, Path]]:
        """Record a write. Return each field that it set back, with the object that last set it."""
        undone, paths = [], written.changed
        if paths is None:  # The child is not watched, so compare with the last write's response.
            leaves = changed_paths({}, {**written.stored, "status": None})
            paths = [*{*self.fields, *leaves[:_MAX_FIELDS]}]
        if len(self.wanted) > _MAX_WANTED:
            self.wanted.clear()
            self.fields.clear()
        for path in paths[: 2 * _MAX_FIELDS]:
            value = digest(written.stored, path)
            before, rival = self.fields.get(path, (None, author))
            if value != before:
                if rival != author and self.wanted.get((author, path)) == value:
                    undone.append((rival, path))
                self.fields[path], self.wanted[author, path] = (value, author), value
        for path, (value, _) in islice(self.fields.items(), _MAX_FIELDS):
            if digest(written.sent, path) == value != _ABSENT:  # The author also wants this value.
                self.wanted[author, path] = value
        return undone


class SharedChildren(Detector):
    code = "shared-child"
    hides = ("hot-loop", "field-fight")

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._last_authors: FairTable[_Child, ObjectRef] = FairTable(MAX_TRACKED)
        self._shared: FairTable[_Child, _Shared] = FairTable(_MAX_SHARED)

    def wrote(self, run: Run, written: Written) -> None:
        child, author = (*written.target, written.is_status), run.ref
        if (shared := self._shared.get(child)) is None:
            if written.changed == []:
                return
            earlier = self._last_authors.get(child)
            self._last_authors.put(child, author, owner=author.controller)
            if not (earlier and self._are_rivals(earlier, author, child)):
                return
            shared = self._shared.put(child, _Shared(Repeats(self.clock)), owner=author.controller)
        undone = [e for e in shared.note(author, written) if self._are_rivals(e[0], author, child)]
        if not undone or follows_an_edit(run, written.target):
            return
        shared.undos.add_or_restart()
        if shared.undos.times == 1:
            shared.rivals, shared.paths = set(), set()
        if len(shared.rivals) < MAX_OBJECTS:
            shared.rivals |= {author, *(rival for rival, _ in undone)}
        if len(shared.paths) < MAX_PATHS:
            shared.paths |= {path for _, path in undone}

    def _are_rivals(self, one: ObjectRef, other: ObjectRef, child: _Child) -> bool:
        """Return whether undos between the two count as `shared-child`.

        Two controllers of one object are reported as a `field-fight` instead, if the child is
        watched.
        """
        if self.context.object_of(one) != self.context.object_of(other):
            return True
        return one != other and not self.context.connection.cache.of_kind(child[0])

    def findings(self) -> Iterator[Finding]:
        found = {child: each for child, each in self._shared.items() if each.undos.is_ongoing}
        groups = group_by(found, lambda c: (c[0], frozenset(r.controller for r in found[c].rivals)))
        for (kind, controllers), children in groups.items():
            by_key = {child[1]: found[child] for child in sorted(children, key=lambda c: c[1])}
            yield self._finding(kind, sorted(controllers), by_key)

    def _finding(self, child: Kind, controllers: list[str], found: dict[Key, _Shared]) -> Finding:
        first, context = next(iter(found.values())), self.context
        paths = sorted(bounded_paths(list(first.paths))[0])
        objects = [context.object_of(r) for each in found.values() for r in sorted(each.rivals)]
        kind = objects[0][0]
        names = (
            context.name(rival) + f" (by {rival.controller})" * (len(controllers) > 1)
            for rival in sorted(first.rivals)
        )
        others = f" The same happens to {len(found) - 1:,} more." if len(found) > 1 else ""
        related = [each for each in objects if each[0] != kind] + [(child, key) for key in found]
        return finding(
            "shared-child",
            "warning",
            [child, *controllers],
            message=f"The runs for {listed(names)} all write {named(child, [*found][:1])}, and "
            f"keep undoing each other's value of {listed(paths)}.{others}",
            fix="Give each object a child of its own, named after it. To share one, have each "
            "object patch only a key of its own.",
            since=min(each.undos.since for each in found.values()),
            controllers=controllers,
            kind=kind,
            objects=list(dict.fromkeys(key for its_kind, key in objects if its_kind == kind)),
            paths=paths,
            writers=[f"{context.operator}/{name}" for name in controllers],
            related=[identity(its_kind, *key) for its_kind, key in dict.fromkeys(related)],
        )
