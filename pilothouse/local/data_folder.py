"""The folder that holds one installation's database, secrets and local cluster."""

import hashlib
import os
import re
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import platformdirs

from pilothouse.inputs.errors import StartupError
from pilothouse.local.files import (
    locked,
    make_private_folder,
    read_or_create,
    skipped_if_full,
    write_private,
)


def _home() -> Path:
    try:
        return platformdirs.user_data_path("pilothouse")
    except RuntimeError:
        raise StartupError("This user has no home. Name a data folder with --data-dir.") from None


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path = path.expanduser().absolute()
        self.kubeconfig = path / "kubeconfig"
        self.cluster = path / "cluster"
        self.database = path / "db.sqlite3"
        self._secret_key = path / "secret.key"
        self._url = path / "url"
        self._pid = path / "run.pid"

    @classmethod
    def chosen(cls, option: str | None) -> Self | None:
        """Return the folder named by --data-dir or PILOTHOUSE_DATA_DIR, if there is one."""
        path = option or os.environ.get("PILOTHOUSE_DATA_DIR")
        return cls(Path(path)) if path else None

    @classmethod
    def named(cls, name: str) -> Self:
        return cls(_home() / name)

    @classmethod
    def for_server(cls, server: str) -> Self:
        """Return the default folder for a cluster.

        Each cluster has its own, so that a pause meant for staging never holds up production.
        """
        # The digest tells apart two clusters that share a host and differ only by path.
        label = re.sub(r"[^A-Za-z0-9.]+", "-", server.partition("://")[2].rpartition("@")[2])
        digest = hashlib.sha256(server.rstrip("/").encode()).hexdigest()[:8]
        return cls.named(f"{label[:40].strip('-')}-{digest}")

    @classmethod
    def last_used(cls) -> Self:
        path = _read(_home() / "last-used")
        return cls(Path(path)) if path else cls.named("default")

    @classmethod
    def used_for(cls, server: str, operator: str) -> list[Self]:
        """Return the cluster's default folder, and the one that the operator last used there."""
        try:
            default, last = cls.for_server(server), _read(_last_used_for(server, operator))
        except StartupError:  # This user has no home folder.
            return []
        return [default, cls(Path(last))] if last and last != str(default.path) else [default]

    @property
    def secret_key(self) -> str | None:
        return _read(self._secret_key)

    @property
    def url(self) -> str | None:
        """The URL at which the dashboard was last served from this folder."""
        return _read(self._url)

    def pause_copy(self, operator: str) -> Path:
        return self.path / f"pauses-{operator}.json"

    def operators_with_pause_copy(self) -> set[str]:
        with suppress(OSError):
            return {file.stem.removeprefix("pauses-") for file in self.path.glob("pauses-*.json")}
        return set()

    def identity(self) -> str:
        """Return a name that no other data folder has.

        It includes a random id, because pods in two clusters can have the same host name and path.
        """
        unique = secrets.token_hex(8)
        with skipped_if_full():
            unique = read_or_create(self.path / "folder.id", lambda: unique)
        return f"{socket.gethostname()}:{self.path.resolve()}#{unique}"

    def create(self) -> None:
        try:
            self._make_private()
            with locked(self.path / "setup.lock"), skipped_if_full():
                read_or_create(self._secret_key, lambda: secrets.token_urlsafe(50))
        except OSError as error:
            cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise StartupError(
                f"Cannot use {self.path} as the data folder: {str(cause).lower()}. "
                "Choose another with --data-dir."
            ) from None

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Lock the folder for this process, or raise StartupError if another has locked it."""

        def refuse() -> None:
            pid = _read(self._pid)
            raise StartupError(
                f"Another Pilothouse{f' (process {pid})' if pid else ''} is using the data folder "
                f"{self.path}. Stop it, or choose another folder with --data-dir."
            )

        with locked(self.path / "run.lock", when_busy=refuse):
            self._pid.unlink(missing_ok=True)  # A killed process leaves its pid file behind.
            with skipped_if_full():
                write_private(self._pid, str(os.getpid()))
            try:
                yield
            finally:
                self._pid.unlink(missing_ok=True)

    def remember(self, url: str | None) -> None:
        """Save this folder as the last used one, and its dashboard's URL, for later commands."""
        if url:
            with skipped_if_full():
                write_private(self._url, url)
        # A container's home folder is often read-only or missing.
        with suppress(OSError, StartupError):
            make_private_folder(_home())
            write_private(_home() / "last-used", str(self.path))

    def remember_use(self, server: str, operator: str) -> None:
        """Record that the operator used this folder, so that a later run can find its pauses."""
        with suppress(OSError, StartupError):
            make_private_folder(_home())
            write_private(_last_used_for(server, operator), str(self.path))

    def _make_private(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.path.stat().st_mode & 0o077:
            return
        # Refuse a shared folder such as /tmp, because making it private would lock other users out.
        names = {entry.name for entry in self.path.iterdir()} - {"lost+found"}
        if names and self._secret_key.name not in names:
            raise StartupError(
                f"{self.path} holds other files and is open to other users, so it cannot be "
                "the data folder. Name a new or empty folder with --data-dir."
            )
        with suppress(PermissionError):  # A Pod's volume belongs to root.
            self.path.chmod(0o700)


def _last_used_for(server: str, operator: str) -> Path:
    return _home() / f"last-used-by-{operator}-on-{DataFolder.for_server(server).path.name}"


def _read(path: Path) -> str | None:
    try:
        return path.read_text(encoding="utf-8").strip()
    except OSError:
        return None
