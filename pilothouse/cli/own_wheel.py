"""Packs the running Pilothouse into a wheel, with no network, pip or build backend."""

import base64
import csv
import hashlib
import io
import stat
import tomllib
from collections.abc import Iterator
from importlib.metadata import Distribution, distribution
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from pilothouse.inputs.errors import StartupError

# This is site-packages, or the checkout if the install is editable.
_ROOT = Path(__file__).parents[2]
# The metadata to copy. The installer wrote the other files in the .dist-info folder, and they
# describe this machine.
_METADATA_FILES = ("METADATA", "WHEEL", "entry_points.txt")


def build_wheel() -> tuple[str, bytes]:
    """Return the wheel's file name and content."""
    installed = distribution("pilothouse")
    stem = f"pilothouse-{installed.version}"
    files = {name: file.read_bytes() for name, file in sorted(_package_files(installed))}
    for name in _METADATA_FILES:
        files[f"{stem}.dist-info/{name}"] = _read_metadata(installed, name).encode()
    record = f"{stem}.dist-info/RECORD"
    files[record] = _record_of(files, record)
    return f"{stem}-py3-none-any.whl", _zipped(files)


def _package_files(installed: Distribution) -> Iterator[tuple[str, Path]]:
    """Yield each file's name in the wheel, and its path on this machine."""
    if _ROOT.samefile(str(installed.locate_file(""))):
        found = _installed_files(installed)
    else:
        found = _checkout_files()
    return ((name.as_posix(), file) for name, file in found if not _is_stray(name))


def _installed_files(installed: Distribution) -> Iterator[tuple[Path, Path]]:
    for row in csv.reader(_read_metadata(installed, "RECORD").splitlines()):
        name = Path(row[0])
        # This leaves out the .dist-info folder, and the command that the installer generated.
        if name.parts[0].isidentifier() and (_ROOT / name.parts[0] / "__init__.py").exists():
            yield name, _ROOT / name


def _checkout_files() -> Iterator[tuple[Path, Path]]:
    """Yield the files that hatch would put into the wheel. An editable install has no file list."""
    project = tomllib.loads((_ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    settings = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    for folder in settings["only-include"]:
        source, target = _ROOT / folder, Path(settings["sources"].get(folder, folder))
        for file in source.rglob("*"):
            if file.is_file():
                yield target / file.relative_to(source), file


def _is_stray(name: Path) -> bool:
    """Return whether the file is bytecode, is hidden, or is a backup from an editor or a merge."""
    is_hidden_or_cached = any(part.startswith(".") or part == "__pycache__" for part in name.parts)
    return is_hidden_or_cached or name.name.endswith((".pyc", ".orig", "~"))


def _read_metadata(installed: Distribution, name: str) -> str:
    if (text := installed.read_text(name)) is None:
        raise StartupError(
            f"This installation of Pilothouse has no {name} file, so it cannot be copied into "
            "the project. Install Pilothouse again with pip or uv."
        )
    return text


def _record_of(files: dict[str, bytes], own_name: str) -> bytes:
    """Return the list of files, digests and sizes that every wheel must have."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for name, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        writer.writerow([name, f"sha256={digest}", len(content)])
    writer.writerow([own_name, "", ""])
    return text.getvalue().encode()


def _zipped(files: dict[str, bytes]) -> bytes:
    """Return a zip archive of the files.

    Every entry has the same date, so git and Docker see a change only if the code has changed.
    """
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            entry = ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | 0o644) << 16
            archive.writestr(entry, content, ZIP_DEFLATED)
    return buffer.getvalue()
