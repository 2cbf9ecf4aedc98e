"""Keeps generated files up to date in a folder that may also hold the user's own files."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from pilothouse.inputs.errors import StartupError

log = logging.getLogger("pilothouse.deployment")

# This first line marks a file as generated. It holds the file's name, so that a copy under another
# name counts as the user's own. Do not reword it, or the files in existing folders would no longer
# count as generated.
_MARK = "# `pilothouse manifests --output` wrote {name}, and may replace or delete it.\n"


def refusal(reason: str) -> StartupError:
    return StartupError(f"Nothing was changed. {reason}")


@dataclass(frozen=True)
class GeneratedFolder:
    path: Path

    def is_generated(self, name: str) -> bool:
        """Whether the folder has a file of this name that `replace_files` wrote."""
        path = self.path / name
        try:
            if path.is_symlink() or not path.is_file():
                return False
            # Editors and formatters may add a byte order mark, other line ends or a line of ---.
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                start = file.read(1000)
        except OSError:
            return False  # A file that cannot be read is left alone.
        return start.removeprefix("---\n").startswith(_MARK.format(name=name))

    def check_not_taken(self, names: Iterable[str]) -> None:
        """Raise `StartupError` if the user has a file of their own under one of these names."""
        existing = (name for name in names if os.path.lexists(self.path / name))
        if taken := [str(self.path / name) for name in existing if not self.is_generated(name)]:
            raise refusal(
                f"Pilothouse did not write {', '.join(taken)}. Move what is yours to an overlay, "
                "or give --output another folder."
            )

    def replace_files(self, files: Mapping[str, str]) -> None:
        """Write each text to the file of its name, in order. Then delete other generated files."""
        self.check_not_taken(files)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            others = sorted(path.name for path in self.path.iterdir() if path.name not in files)
            # Write all files to a temporary folder first, so that a full disk changes nothing.
            with TemporaryDirectory(prefix=".pilothouse-", dir=self.path) as drafts:
                for name, text in files.items():
                    Path(drafts, name).write_bytes((_MARK.format(name=name) + text).encode())
                self._move_in(Path(drafts), files, outdated=filter(self.is_generated, others))
        except FileExistsError as error:
            raise refusal(f"--output takes a folder, and {error.filename} is not one.") from None
        except OSError as error:
            raise refusal(f"Cannot write to {self.path}: {error.strerror}.") from None

    def _move_in(self, drafts: Path, names: Iterable[str], *, outdated: Iterable[str]) -> None:
        try:
            for name in names:
                (drafts / name).replace(self.path / name)
            for name in outdated:
                (self.path / name).unlink()
                log.warning("Deleted %s, which is no longer generated.", self.path / name)
        except OSError as error:
            raise StartupError(
                f"Cannot update {self.path / name}: {error.strerror}. Every file is whole, but "
                "some are out of date. Run the command again once that is fixed."
            ) from None
