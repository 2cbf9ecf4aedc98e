"""Reads users' YAML and JSON files as kubectl does, within limits of size and nesting.

Errors name the file and the line. They never quote the text, which may hold credentials.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import yaml

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100
MAX_VALUES = 1_000_000  # Values are counted with aliases expanded.

Documents: TypeAlias = list[tuple[int, Any]]  # Each document's first line number, and its value.

_TAG = "tag:yaml.org,2002:"
_JSON_EXPONENT = re.compile(r"-?[0-9]+(\.[0-9]+)?[eE][-+]?[0-9]+")
_NEXT_JSON_OBJECT = re.compile(r"(?:\s|---)*+(?=\{|\Z)")


class BadYaml(ValueError):
    def __init__(self, source: str, line: int | None, cause: str) -> None:
        super().__init__(located(source, line, cause))
        self.line = line


def located(source: str, line: int | None, text: str) -> str:
    """Prefix a message with the file and the line that it is about."""
    return f"{source}, line {line}: {text}" if line else f"{source}: {text}"


class LinedMap(dict[str, Any]):
    """A YAML mapping with its line numbers, for error messages."""

    line: int
    lines: dict[str, int]  # The line of each key.
    # The keys and their lines as the file has them. Repeats are included, but merged keys are not.
    written: list[tuple[str, int]]


class _Loader(yaml.CSafeLoader):
    """Loads only values that JSON can hold. Dates, `=` and `12:30` stay text, as in kubectl."""

    is_json = False  # Whether the current document starts with `{"`.

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        return {k if isinstance(k, str) else str(k).lower(): v for k, v in mapping.items()}

    def construct_text(self, node: yaml.ScalarNode) -> object:
        if self.is_json and not node.style and _JSON_EXPONENT.fullmatch(node.value):
            return float(node.value)  # In JSON 1e3 is a number, but in YAML 1.1 it is text.
        return self.construct_scalar(node)

    def construct_number(self, node: yaml.ScalarNode) -> object:
        if re.search(r":|\.(inf|nan)", node.value, re.IGNORECASE):
            return node.value
        is_int = node.tag == f"{_TAG}int"
        return self.construct_yaml_int(node) if is_int else self.construct_yaml_float(node)


class _LinedLoader(_Loader):
    def construct_lined_map(self, node: yaml.MappingNode) -> LinedMap:
        written = _key_lines(node)  # Read these first, because merging changes the node.
        mapping = LinedMap(self.construct_mapping(node, deep=True))
        mapping.line, mapping.written = node.start_mark.line + 1, written
        mapping.lines = dict(_key_lines(node))
        return mapping


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


for _name in ("str", "timestamp", "value", "binary"):
    _Loader.add_constructor(_TAG + _name, _Loader.construct_text)
for _name in ("int", "float"):
    _Loader.add_constructor(_TAG + _name, _Loader.construct_number)
del _Loader.yaml_constructors[f"{_TAG}set"]  # JSON has no sets.
_LinedLoader.add_constructor(f"{_TAG}map", _LinedLoader.construct_lined_map)
# Quote strings that kubectl would read as a boolean or a number, such as y, n, 1e3 and 0o17.
_Dumper.add_implicit_resolver("!ambiguous", re.compile(r"[yYnN]$|[-+.]*[0-9]"), None)


def read_yaml(path: Path, *, manifests: bool = False) -> Documents:
    """Return the non-empty documents of a YAML or JSON file. Raises `BadYaml`."""
    return parse_yaml(read_text(path), str(path), manifests=manifests)


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        with path.open("rb") as file:
            return decode(file.read(limit + 1), str(path), limit)
    except OSError as error:
        raise BadYaml(str(path), None, (error.strerror or "cannot be read").lower()) from None


def decode(data: bytes, source: str, limit: int = MAX_BYTES) -> str:
    if len(data) > limit:
        raise BadYaml(source, None, f"larger than the limit of {limit // 2**20} MiB")
    try:
        return data.decode(json.detect_encoding(data))  # YAML has the same encodings as JSON.
    except UnicodeError:
        raise BadYaml(source, None, "not text in UTF-8 or UTF-16; save it as UTF-8") from None


def parse_yaml(
    text: str, source: str, *, lined: bool = False, manifests: bool = False
) -> Documents:
    """Return the non-empty documents of YAML or JSON text. `source` names the text in errors.

    With `lined`, every mapping is a `LinedMap`. With `manifests`, a document that holds two
    Kubernetes objects is refused.
    """
    text = text.replace("\n\ufeff", "\n")  # Concatenated files keep their byte order marks.
    if not lined:
        # As in kubectl, text that is valid JSON is read as JSON, and any other text as YAML.
        with suppress(json.JSONDecodeError, RecursionError):
            return list(_json_documents(text, source))
    try:
        _check_yaml_limits(text, source)
        documents = _yaml_documents((_LinedLoader if lined else _Loader)(text), source, manifests)
        return [(line, value) for line, value in documents if value is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise BadYaml(source, line, _explain(error, text, line)) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        cause = f"YAML does not allow the control character U+{error.character:04X}"
        raise BadYaml(source, line, cause) from None


def dump_yaml(documents: Iterable[object]) -> str:
    """Write documents as a YAML stream that kubectl reads back unchanged."""
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, explicit_start=True)


def _json_documents(text: str, source: str) -> Iterator[tuple[int, Any]]:
    """Read a series of JSON objects, such as jq prints."""
    decoder = json.JSONDecoder(parse_constant=str)
    start, end, line, values = 0, 0, 1, 0
    while gap := _NEXT_JSON_OBJECT.match(text, end):
        line += text.count("\n", start, gap.end())
        if (start := gap.end()) == len(text):
            return
        value, end = decoder.raw_decode(text, start)
        level, depth = [value], 0
        while level:
            values += len(level)
            collections = [each for each in level if isinstance(each, dict | list)]
            depth += bool(collections)
            _check_limits(depth, values, source, line)
            level = [v for c in collections for v in (c.values() if isinstance(c, dict) else c)]
        yield line, value
    raise json.JSONDecodeError("Expecting an object", text, end)


def _yaml_documents(loader: _Loader, source: str, manifests: bool) -> Iterator[tuple[int, Any]]:
    while loader.check_node():
        node = loader.get_node()
        assert node is not None
        line = node.start_mark.line + 1
        in_braces = isinstance(node, yaml.MappingNode) and node.flow_style and node.value
        loader.is_json = bool(in_braces) and getattr(node.value[0][0], "style", "") == '"'
        if manifests and isinstance(node, yaml.MappingNode):
            _check_one_object(node, source)
        try:
            yield line, loader.construct_document(node)
        except (LookupError, TypeError, ValueError):  # PyYAML does not check an explicit tag.
            cause = "not valid YAML (a value in this document does not fit its tag)"
            raise BadYaml(source, line, cause) from None


def _key_lines(node: yaml.MappingNode) -> list[tuple[str, int]]:
    keys = (key for key, _ in node.value if key.tag == f"{_TAG}str")
    return [(key.value, key.start_mark.line + 1) for key in keys]


def _check_one_object(node: yaml.MappingNode, source: str) -> None:
    """Refuse two objects with no `---` between them, since YAML would keep only the second."""
    keys = _key_lines(node)
    kinds = [line for key, line in keys if key == "kind"]
    if len(kinds) > 1 and sum(key == "metadata" for key, _ in keys) > 1:
        cause = f"kind is already set at line {kinds[0]}. Put a line of --- between objects"
        raise BadYaml(source, kinds[1], cause)


def _explain(error: yaml.MarkedYAMLError, text: str, line: int | None) -> str:
    """Name the common mistakes that the parser's own message would not reveal."""
    *_, previous, current = ["", "", *text.splitlines()[: line or 0]]
    if re.match(r" *\t", current):
        return "indented with a tab; YAML takes spaces only"
    if current.startswith("```"):
        return "a Markdown fence is not YAML; remove it"
    if "\N{NO-BREAK SPACE}" in previous + current:
        return "this line or the one above has a no-break space; YAML takes plain spaces only"
    return f"not valid YAML ({error.problem})"


def _check_yaml_limits(text: str, source: str) -> None:
    """Check the limits on the parser's events, before any value is built or any alias expanded."""
    values = 0
    open_collections: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, Loader=_Loader):
        if isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # An alias inside its own anchor expands for ever.
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.ScalarEvent):
            # Long text counts for more, since each alias repeats all of it.
            sizes[event.anchor] = size = 1 + len(event.value) // 100
            values += size
        line = event.start_mark.line + 1 if event.start_mark else None
        _check_limits(len(open_collections), values, source, line)


def _check_limits(depth: int, values: int, source: str, line: int | None) -> None:
    if depth > MAX_DEPTH:
        raise BadYaml(source, line, f"nested more than {MAX_DEPTH} levels deep")
    if values > MAX_VALUES:
        raise BadYaml(source, line, f"more than {MAX_VALUES:,} values, with aliases expanded")
