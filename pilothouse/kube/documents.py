"""Reads manifest files and folders, as `kubectl apply -f` does."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pilothouse.inputs.errors import StartupError
from pilothouse.inputs.yaml_files import BadYaml, read_yaml
from pilothouse.kube import codec
from pilothouse.kube.kind import Kind, Object, group_kind

log = logging.getLogger("pilothouse")

MAX_FOLDERS = 2000
SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Document:
    obj: Object
    source: str  # file and line


def read_documents(paths: Iterable[Path]) -> list[Document]:
    """Return the objects in the given files, and in the given folders and their subfolders."""
    documents: list[Document] = []
    for path in paths:
        try:
            found = [
                document
                for file in _files(Path(path))
                for line, value in read_yaml(file, manifests=True)
                for document in _objects(value, f"{file}, line {line}")
            ]
        except BadYaml as error:
            raise StartupError(f"Cannot apply {error}") from None
        found += _in_subfolders(Path(path), found)
        if not found:
            raise StartupError(f"Cannot apply {path}: it holds no objects")
        documents += found
    return documents


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.iterdir()
        if file.suffix.lower() in SUFFIXES and not file.name.startswith(".")
    )


def _in_subfolders(top: Path, earlier: list[Document]) -> list[Document]:
    """Read the manifests in subfolders, skipping other files such as Ansible tasks and patches."""
    sources = {_identity(each.obj): each.source for each in earlier}
    found = []
    for file in (file for folder in _subfolders(top) for file in _files(folder)):
        try:
            values = read_yaml(file, manifests=True)
        except BadYaml as error:
            log.warning("Warning: not applying %s", error)
            continue
        for line, value in values:
            if not isinstance(value, dict) or value.keys().isdisjoint({"apiVersion", "kind"}):
                continue
            try:
                documents = list(_objects(value, f"{file}, line {line}"))
            except StartupError as error:
                log.warning("Warning: %s", error)
                continue
            for each in documents:
                if (first := sources.setdefault(_identity(each.obj), each.source)) == each.source:
                    found.append(each)
                else:
                    log.warning("Warning: not applying %s, as %s has it too", each.source, first)
    return found


def _subfolders(top: Path) -> Iterator[Path]:
    """Yield the subfolders, except for symlinks, hidden folders and virtual environments."""
    for number, (folder, names, _) in enumerate(os.walk(top)):
        if number > MAX_FOLDERS:
            raise StartupError(f"Cannot apply {top}: it holds over {MAX_FOLDERS:,} folders")
        names[:] = sorted(
            name
            for name in names
            if not name.startswith((".", "node_modules"))
            and not Path(folder, name, "pyvenv.cfg").exists()
        )
        if number:
            yield Path(folder)


def _identity(obj: Object) -> tuple[object, ...]:
    return group_kind(Kind.of(obj)), obj["metadata"].get("namespace"), obj["metadata"]["name"]


def _objects(value: object, source: str) -> Iterator[Document]:
    if not isinstance(value, dict):
        raise StartupError(f"Cannot apply {source}: not an object with apiVersion and kind")
    if str(value.get("apiVersion")).startswith("kustomize.config.k8s.io/"):
        return  # No cluster serves kustomize's own kinds.
    if str(value.get("kind")).endswith("List") and isinstance(value.get("items"), list):
        for item in value["items"]:
            yield from _objects(item, source)
        return
    metadata = value.get("metadata")
    required = {
        "apiVersion": value.get("apiVersion"),
        "kind": value.get("kind"),
        "metadata.name": metadata.get("name") if isinstance(metadata, dict) else None,
    }
    for field, text in required.items():
        if not text or not isinstance(text, str):
            fault = "is missing" if text in (None, "") else "must be text; put it in quotes"
            raise StartupError(f"Cannot apply {source}: {field} {fault}")
    if not isinstance(value["metadata"].get("namespace"), str | None):
        raise StartupError(
            f"Cannot apply {source}: metadata.namespace must be text; put it in quotes"
        )
    try:
        Kind.of(value)
        codec.encode(value)
    except (TypeError, ValueError) as error:
        raise StartupError(f"Cannot apply {source}: {error}") from None
    yield Document(value, source)
