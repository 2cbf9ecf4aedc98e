"""Reads and updates a user's auth provider settings in a kubeconfig file."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pilothouse.inputs.yaml_files import BadYaml, decode, dump_yaml, parse_yaml
from pilothouse.kube.kind import Object

LOCK_WAIT = 2  # Seconds. kubectl holds its lock only while it writes.


@dataclass(frozen=True)
class SavedUser:
    """A named user in a kubeconfig file."""

    file: Path
    name: str

    def read_provider(self) -> Object:
        """Return the user's current `auth-provider.config`, or an empty dict if there is none."""
        try:
            return self._provider(self._parse(self.file.read_bytes()))
        except (OSError, BadYaml):
            return {}

    def update_provider(self, changes: dict[str, str]) -> None:
        """Rewrite the file in place, so that it keeps its links, owner and mode.

        Raises `OSError` or `BadYaml`.
        """
        with self._kubectl_lock(), self.file.open("r+b") as file:
            old = file.read()
            new = self._edited(old, changes)
            file.write(b"\n" * (len(new) - len(old)))  # On a full disk, this fails before any loss.
            file.flush()
            file.seek(0)
            file.write(new)
            file.truncate()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Lock the file against other Pilothouse processes, if it exists and can be locked."""
        descriptor = None
        with suppress(OSError):
            descriptor = os.open(self.file, os.O_RDONLY)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        try:
            yield
        finally:
            if descriptor is not None:
                os.close(descriptor)

    def _edited(self, content: bytes, changes: dict[str, str]) -> bytes:
        """Replace the values in the text, which keeps its comments, or else write new YAML."""
        documents = self._parse(content)
        provider = self._provider(documents)
        for key, value in changes.items():
            if old := provider.get(key):
                content = content.replace(str(old).encode(), value.encode())
        provider.update(changes)
        with suppress(BadYaml):
            if self._parse(content) == documents:
                return content
        return dump_yaml(documents).encode()

    def _parse(self, content: bytes) -> list[Any]:
        source = str(self.file)
        return [value for _, value in parse_yaml(decode(content, source), source)]

    def _provider(self, documents: list[Any]) -> Object:
        with suppress(LookupError, TypeError):
            for entry in documents[0]["users"]:
                if str(entry["name"]) == self.name:
                    provider: Object = entry["user"]["auth-provider"]["config"] or {}
                    return provider
        return {}

    @contextmanager
    def _kubectl_lock(self) -> Iterator[None]:
        lock = Path(f"{self.file}.lock")
        deadline = time.monotonic() + LOCK_WAIT
        while True:
            try:
                lock.touch(exist_ok=False)
                break
            except FileExistsError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)
