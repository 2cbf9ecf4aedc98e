"""What one run wrote and logged, gathered as it goes."""

from collections.abc import Sequence
from functools import lru_cache

from pilothouse.kube.diff import Path, format_path
from pilothouse.kube.kind import Kind
from pilothouse.reports.records import (
    MAX_PATH_CHARS,
    MAX_PATHS,
    MAX_WRITES,
    Identity,
    LogLine,
    Task,
    Write,
)
from pilothouse.reports.text import clip


class Journal:
    def __init__(self, controller: str, namespace: str, name: str) -> None:
        self.run = {"controller": controller, "namespace": namespace, "name": name}
        self.writes: list[Write] = []
        self.writes_omitted = 0
        self.logs: list[LogLine] = []
        self.logs_omitted = 0
        self.tasks: list[Task] = []
        self.tasks_omitted = 0
        # The uid and resource version of each change, with "" for the version of a deletion.
        self.changes: set[tuple[str, str]] = set()

    def add_write(self, verb: str, target: Identity, paths: Sequence[Path], status: int) -> None:
        if len(self.writes) == MAX_WRITES:
            self.writes_omitted += 1
            return
        shown, omitted = bounded_paths(paths)
        self.writes.append(
            {**target, "verb": verb, "paths": shown, "paths_omitted": omitted, "status": status}
        )


def identity(kind: Kind, namespace: str, name: str) -> Identity:
    return {
        "api_version": kind.api_version,
        "kind": kind.kind,
        # They may come from an object that a handler built wrongly.
        "namespace": str(namespace),
        "name": str(name),
    }


def bounded_paths(paths: Sequence[Path]) -> tuple[list[str], int]:
    """The paths that a record shows, and how many it leaves off."""
    shown = [_shown(path) for path in paths[:MAX_PATHS]]
    return shown, len(paths) - len(shown)


@lru_cache(maxsize=1024)
def _shown(path: Path) -> str:
    return clip(format_path(path), MAX_PATH_CHARS)
