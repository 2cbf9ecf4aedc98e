"""`shared-child`: the runs of two objects keep undoing each other's writes to a third."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from pilothouse.client.journal import bounded_paths, identity
from pilothouse.client.written import Written
from pilothouse.controller.run import Run, Subject
from pilothouse.diagnosis.detector import MOST_FOLLOWED, Detector, DiagnosisContext
from pilothouse.diagnosis.evidence import LONGEST_GAP, Repeats, answers_an_edit
from pilothouse.kube.diff import Path, changed_paths, digest
from pilothouse.kube.kind import Key, Kind
from pilothouse.reports.fair_table import FairTable
from pilothouse.reports.findings import MAX_OBJECTS, Finding, finding
from pilothouse.reports.records import MAX_PATHS
from pilothouse.reports.wording import listed, named

_CONTESTS = 500
_FIELDS = 200  # of one child
_ABSENT = digest({}, ("",))
_CLAIMS = 1000  # on one child

_Child = tuple[Kind, Key, bool]  # its status counts as a child apart, as that has its own writer


@dataclass(slots=True)
class _Contest:
    """A child that the runs of several objects write. Most such are healthy."""

    fields: dict[Path, tuple[int, Subject]] = field(default_factory=dict)  # digest, and who set it
    claims: dict[tuple[Subject, Path], int] = field(default_factory=dict)  # what each last wanted
    undos: Repeats | None = None
    rivals: set[Subject] = field(default_factory=set)
    paths: set[Path] = field(default_factory=set)

    def take(self, author: Subject, written: Written) -> list[tuple[Subject, Path]]:
        """Returns each field that the author has set back, with who had changed it."""
        undone = []
        paths = written.changed
        if paths is None:  # a child that is not watched, so compare with the last write's answer
            leaves = changed_paths({}, {**written.stored, "status": None})
            paths = [*{*self.fields, *leaves[:_FIELDS]}]
        if len(self.claims) > _CLAIMS:
            self.claims.clear()
            self.fields.clear()
        for path in paths[: 2 * _FIELDS]:
            value = digest(written.stored, path)
            before, rival = self.fields.get(path, (None, author))
            if value != before:
                if rival != author and self.claims.get((author, path)) == value:
                    undone.append((rival, path))
                self.fields[path], self.claims[author, path] = (value, author), value
        for path, (value, _) in islice(self.fields.items(), _FIELDS):
            if digest(written.sent, path) == value != _ABSENT:  # it agrees with whoever set that
                self.claims[author, path] = value
        return undone


class SharedChildren(Detector):
    code = "shared-child"
    hides = ("hot-loop", "field-fight")

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._authors: FairTable[_Child, Subject] = FairTable(MOST_FOLLOWED)  # the latest of each
        self._contests: FairTable[_Child, _Contest] = FairTable(_CONTESTS)
        self._found: set[Subject] = set()

    def slows(self, subject: Subject) -> bool:
        return subject in self._found

    def wrote(self, run: Run, written: Written) -> None:
        child = (*written.target, written.is_status)
        if written.changed == [] and child not in self._contests:
            return
        earlier, owner = self._authors.get(child), run.subject.controller
        self._authors.put(child, run.subject, owner=owner)
        if child not in self._contests and not (
            earlier and self._are_rivals(earlier, run.subject, child)
        ):
            return
        contest = self._contests.get(child) or self._contests.put(child, _Contest(), owner=owner)
        undone = contest.take(run.subject, written)
        undone = [each for each in undone if self._are_rivals(each[0], run.subject, child)]
        if not undone or answers_an_edit(run, written.target):
            return
        if contest.undos is None or contest.undos.is_over(LONGEST_GAP):
            contest.undos, contest.rivals, contest.paths = Repeats(), set(), set()
        contest.undos.add()
        if len(contest.rivals) < MAX_OBJECTS:
            contest.rivals |= {run.subject, *(rival for rival, _ in undone)}
        if len(contest.paths) < MAX_PATHS:
            contest.paths |= {path for _, path in undone}

    def _are_rivals(self, one: Subject, other: Subject, child: _Child) -> bool:
        """Two controllers of one object have a `field-fight` instead, where that can be seen."""
        is_one_object = (self.context.kind_of(one), one.key) == (
            self.context.kind_of(other),
            other.key,
        )
        return one != other and not (
            is_one_object and self.context.connection.cache.of_kind(child[0])
        )

    def findings(self) -> Iterator[Finding]:
        limits = self.limits
        groups: dict[tuple[Kind, tuple[str, ...]], dict[Key, _Contest]] = {}
        since: dict[tuple[Kind, tuple[str, ...]], float] = {}
        for (kind, key, _), contest in self._contests.items():
            if not (undos := contest.undos) or not undos.reached(
                limits.shared_child_undos, limits.fight_for
            ):
                continue
            if undos.is_over(limits.fight_quiet):
                contest.undos = None
                continue
            cause = kind, tuple(sorted({rival.controller for rival in contest.rivals}))
            groups.setdefault(cause, {})[key] = contest
            since[cause] = min(since.get(cause, undos.since), undos.since)
        found = (contest for contests in groups.values() for contest in contests.values())
        self._found = {rival for contest in found for rival in contest.rivals}
        for cause, contests in groups.items():
            yield self._finding(*cause, dict(sorted(contests.items())), since[cause])

    def _finding(
        self, child: Kind, controllers: tuple[str, ...], contests: dict[Key, _Contest], since: float
    ) -> Finding:
        first = next(iter(contests.values()))
        paths = sorted(bounded_paths(list(first.paths))[0])
        rivals = [rival for contest in contests.values() for rival in sorted(contest.rivals)]
        kind, context = self.context.kind_of(rivals[0]), self.context
        names = (
            context.name(rival) + f" (by {rival.controller})" * (len(controllers) > 1)
            for rival in sorted(first.rivals)
        )
        others = f" So it is with {len(contests) - 1:,} more." * (len(contests) > 1)
        return finding(
            "shared-child",
            "warning",
            [child, *controllers],
            message=f"The runs for {listed(names)} all write {named(child, [*contests][:1])}, and "
            f"keep undoing each other's value of {listed(paths)}.{others}",
            fix="Give each object a child of its own, named after it. `apply(..., owner=...)` "
            "refuses a child that another object owns. To share one, `patch` a key for each.",
            since=since,
            controllers=controllers,
            kind=kind,
            objects=list(
                dict.fromkeys(each.key for each in rivals if context.kind_of(each) == kind)
            ),
            paths=paths,
            writers=[f"{context.operator}/{name}" for name in controllers],
            related=[
                *(
                    identity(context.kind_of(r), *r.key)
                    for r in first.rivals
                    if context.kind_of(r) != kind
                ),
                *(identity(child, *key) for key in contests),
            ],
        )
