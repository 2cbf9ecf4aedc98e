"""What several detectors go by: something that keeps happening, and what a run was for."""

import time
from dataclasses import dataclass, field

from pilothouse.client.written import Written
from pilothouse.controller.run import Run
from pilothouse.diagnosis.trends import mark_of
from pilothouse.kube.diff import steady_digest
from pilothouse.kube.kind import Key, Kind
from pilothouse.reports.records import MAX_PATHS

LONGEST_GAP = 900  # seconds; what repeats more slowly than this is not followed


@dataclass(slots=True)
class Repeats:
    times: int = 0
    since: float = field(default_factory=time.time)
    last_at: float = field(default_factory=time.time)
    longest_gap: float = 0

    def add(self) -> None:
        now = time.time()
        self.times += 1
        self.longest_gap, self.last_at = max(self.longest_gap, now - self.last_at), now

    def reached(self, times: int, seconds: float) -> bool:
        return self.times >= times and self.last_at - self.since >= seconds

    def is_over(self, quiet: float) -> bool:
        """What repeats slowly is over only after a longer silence."""
        return time.time() - self.last_at > max(quiet, min(3 * self.longest_gap, LONGEST_GAP))


def is_scheduled(run: Run) -> bool:
    """Whether a timer, a start or a person asked for the run."""
    return any(cause.kind is None and cause.type != "retry" for cause in run.work.causes)


def answers_an_edit(run: Run, besides: tuple[Kind, Key]) -> bool:
    """Whether the run follows another writer's edit of anything but this one object."""
    return any(
        cause.type in ("created", "updated")
        and not (cause.own_write or cause.is_status or (cause.kind, cause.source) == besides)
        for cause in run.work.causes
    )


def marks_of_write(written: Written) -> set[int]:
    """Digests of what a write changed, which are new only if it is getting somewhere."""
    if written.changed is None or written.is_deletion:
        return {hash((written.target, steady_digest(written.sent, ())))}
    paths = written.changed[:MAX_PATHS]
    return {hash((written.target, mark_of(written.stored, path))) for path in paths}
