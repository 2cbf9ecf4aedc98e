"""Helpers for private folders, atomic writes, file locks and full disks."""

import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_MEMORY_FOLDER = "/dev/shm"
_TEMPORARY_BYTES = 2**20  # This is enough for the certificates and kubeconfigs of one start.


def make_private_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)


def write_private(path: Path, text: str) -> None:
    """Atomically replace `path` with a file that only its owner can read."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
        Path(draft).replace(path)
    except OSError:
        Path(draft).unlink()
        raise


def read_or_create(path: Path, create: Callable[[], str]) -> str:
    if not path.exists():
        write_private(path, create())
    return path.read_text(encoding="utf-8")


@contextmanager
def locked(path: Path, *, when_busy: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold a file lock, which the system releases if this process dies.

    If another process holds it, call `when_busy` and then wait. `when_busy` may raise instead.
    """
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            when_busy()
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_out_of_space(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


@contextmanager
def skipped_if_full() -> Iterator[None]:
    """Ignore a full disk during an optional write, so that the operator can still start."""
    try:
        yield
    except OSError as error:
        if not is_out_of_space(error):
            raise


def avoid_full_temporary_folder() -> None:
    """Keep temporary files in memory if the disk is full.

    Python can load a TLS key only from a file, so the manager needs temporary files.
    """
    with suppress(FileNotFoundError):  # `tempfile` raises this if it finds no writable folder.
        if shutil.disk_usage(tempfile.gettempdir()).free >= _TEMPORARY_BYTES:
            return
    if os.access(_MEMORY_FOLDER, os.W_OK):
        tempfile.tempdir = os.environ["TMPDIR"] = _MEMORY_FOLDER
