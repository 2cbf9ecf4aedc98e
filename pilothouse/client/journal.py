"""Defines the `Journal`, which gathers a run's writes, log lines and tasks for its record."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

from pilothouse.kube.diff import Path, format_path
from pilothouse.kube.kind import Key, Kind
from pilothouse.masking.masks import mask
from pilothouse.reports.records import (
    MAX_LOGS,
    MAX_PATH_CHARS,
    MAX_PATHS,
    MAX_TASKS,
    MAX_WRITES,
    Identity,
    LogLine,
    Task,
    Write,
)
from pilothouse.reports.text import clip

T = TypeVar("T")

FAILED_TASKS = ("failed", "unreachable")
# When the list of tasks is full, a failure replaces a task with the first of these results.
_DISPENSABLE_TASKS = ("skipped", "ok", "changed", "ignored")
_MAX_READS = 1000


class BoundedList(Generic[T]):
    """A list with a size limit. When it is full, an item replaces the last one of less weight."""

    def __init__(self, limit: int, weight: Callable[[T], int]) -> None:
        self.items: list[T] = []
        self.omitted = 0
        self._limit, self._weight = limit, weight

    def add(self, item: T) -> None:
        items, weight = self.items, self._weight
        if len(items) >= self._limit:
            self.omitted += 1
            least = min(reversed(range(len(items))), key=lambda index: weight(items[index]))
            if weight(items[least]) >= weight(item):
                return
            del items[least]
        items.append(item)


class RefusedWrite(NamedTuple):
    """A write that the API server refused or did not answer."""

    kind: Kind
    key: Key  # The name is empty if the server was to generate it.
    subresource: str
    verb: str
    status: int  # The HTTP status, or 0 if no response came.
    message: str  # The server's reason, with the object's values masked.


class Journal:
    def __init__(self, controller: str, namespace: str, name: str) -> None:
        self.run = {"controller": controller, "namespace": namespace, "name": name}
        self.clear()
        # The stamp of each change that the run made: the object's uid, and its new resource
        # version. The version is "" for a deletion.
        self.changes: set[tuple[str, str]] = set()
        self._reads: set[tuple[str, str]] = set()

    def clear(self) -> None:
        """Forget the writes, log lines and tasks, after they have been put in a record."""
        self.writes = BoundedList(MAX_WRITES, _write_weight)
        self.logs = BoundedList(MAX_LOGS, _log_weight)
        self.tasks: list[Task] = []
        self.tasks_omitted = 0
        # The refused writes that no later write to the same object has made good.
        self.refused: list[RefusedWrite] = []

    def mask_again(self) -> None:
        """Mask the texts again, since a run may log a password before it writes it to a Secret."""
        self.refused = [each._replace(message=mask(each.message)) for each in self.refused]
        for task in self.tasks:
            task["name"], task["message"] = mask(task["name"]), mask(task["message"])
        for line in self.logs.items:
            line["message"] = mask(line["message"])
            for name, value in line.get("extra", {}).items():
                if isinstance(value, str):
                    line["extra"][name] = mask(value)

    def add_read(self, kind: Kind, name: str = "") -> None:
        """Note that the run read an object. With no name, note that it listed the kind."""
        if len(self._reads) < _MAX_READS:
            self._reads.add((kind.kind, name))

    def forgive_conflicts(self, kind: str, key: Key) -> None:
        conflict = kind, key, 409
        self.refused = [e for e in self.refused if (e.kind.kind, e.key, e.status) != conflict]

    def has_read(self, kind: Kind, name: str) -> bool:
        return (kind.kind, name) in self._reads or (kind.kind, "") in self._reads

    def add_task(self, task: Task) -> None:
        """Add a task. Once the list is full, only a failed task is added, in place of another."""
        if len(self.tasks) == MAX_TASKS:
            self.tasks_omitted += 1
            if task["result"] not in FAILED_TASKS:
                return
            results = [each["result"] for each in self.tasks]
            del self.tasks[next((results.index(r) for r in _DISPENSABLE_TASKS if r in results), 0)]
        self.tasks.append(task)

    def add_write(
        self,
        verb: str,
        target: Identity,
        paths: Sequence[Path],
        status: int,
        changed: bool | None,
        warnings: Sequence[str] = (),
        *,
        restarts_pods: bool = False,
    ) -> None:
        shown, omitted = bounded_paths(paths)
        write: Write = {
            "api_version": target["api_version"],
            "kind": target["kind"],
            "namespace": target["namespace"],
            "name": target["name"],
            "verb": verb,
            "paths": shown,
            "paths_omitted": omitted,
            "status": status,
            "changed": changed,
            "warnings": list(warnings),
        }
        if restarts_pods:
            write["restarts_pods"] = True
        self.writes.add(write)


def _write_weight(write: Write) -> int:
    if not 200 <= write["status"] < 300:
        return 3
    return 2 if write["warnings"] else {False: 0, None: 1, True: 2}[write["changed"]]


def _log_weight(line: LogLine) -> int:
    return {"CRITICAL": 2, "ERROR": 2, "WARNING": 1}.get(line["level"], 0)


def identity(kind: Kind, namespace: str, name: str) -> Identity:
    return {
        "api_version": kind.api_version,
        "kind": kind.kind,
        # A handler may have put something other than text in the metadata.
        "namespace": str(namespace),
        "name": str(name),
    }


def bounded_paths(paths: Sequence[Path]) -> tuple[list[str], int]:
    """Return the paths as a record shows them, and the number that it omits."""
    shown = [_shown(path) for path in paths[:MAX_PATHS]]
    return shown, len(paths) - len(shown)


@lru_cache(maxsize=1024)
def _shown(path: Path) -> str:
    return clip(format_path(path), MAX_PATH_CHARS)
