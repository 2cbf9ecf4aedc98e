"""Computes the revision of an operator's code, for when `--revision` is not given."""

import hashlib
import sys
from collections.abc import Iterator, Sequence, Set
from itertools import chain, islice
from pathlib import Path

from pilothouse.cli.loader import is_watches_file
from pilothouse.handlers.tracebacks import is_library, is_ours

_MOST_FILES = 5000
_ANSIBLE_FOLDERS = ("roles", "playbooks")


def source_files(operators: Sequence[str], imported: Set[str]) -> set[Path]:
    """Return the operators' source files. `imported` names the modules that they loaded."""
    files = {*_python_files(operators, imported), *islice(_ansible_files(operators), _MOST_FILES)}
    return {file for file in files if file.is_file()} if operators else set()


def revision_of(files: Set[Path]) -> str:
    """Return a digest of the files' contents."""
    digests = sorted(hashlib.sha256(file.read_bytes()).digest() for file in files)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:12] if files else ""


def _python_files(operators: Sequence[str], imported: Set[str]) -> Iterator[Path]:
    """Yield the operators' Python files.

    Files of installed packages are left out, unless an OPERATOR argument names the package.
    """
    packages = {operator.partition(":")[0].partition(".")[0] for operator in operators}
    named = [Path(operator.partition(":")[0]) for operator in operators]
    yield from (file.resolve() for file in named)
    for name in imported:
        file = vars(sys.modules[name]).get("__file__") if name in sys.modules else None
        if (
            file
            and not is_ours(file)
            and (name.partition(".")[0] in packages or not is_library(file))
        ):
            yield Path(file).resolve()


def _ansible_files(operators: Sequence[str]) -> Iterator[Path]:
    for folder in (Path(each).resolve().parent for each in operators if is_watches_file(each)):
        inside = chain.from_iterable((folder / name).rglob("*") for name in _ANSIBLE_FOLDERS)
        yield from folder.glob("*.yml")
        yield from (file for file in inside if file.suffix != ".pyc")
