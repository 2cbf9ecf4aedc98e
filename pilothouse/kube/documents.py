"""Manifest files, as `kubectl apply -f` takes them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pilothouse.inputs.errors import StartupError
from pilothouse.inputs.yaml_files import BadYaml, read_yaml
from pilothouse.kube import codec
from pilothouse.kube.kind import Kind, Object

_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Document:
    obj: Object
    source: str  # file and line


def read_documents(paths: Iterable[Path]) -> list[Document]:
    """The objects in the given files, and in the manifests directly inside the given folders."""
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
        if file.suffix.lower() in _SUFFIXES and not file.name.startswith(".")
    )


def _objects(value: object, source: str) -> Iterator[Document]:
    if not isinstance(value, dict):
        raise StartupError(f"Cannot apply {source}: not an object with apiVersion and kind")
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
