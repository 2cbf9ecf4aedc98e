"""Reads a watches.yaml file into its entries."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pilothouse.ansible.fields import Fields
from pilothouse.ansible.locations import Content, Locations
from pilothouse.inputs.durations import parse_go_duration
from pilothouse.inputs.yaml_files import BadYaml, LinedMap, parse_yaml, read_text
from pilothouse.kube.kind import Kind, Object
from pilothouse.kube.selectors import Selector

MAX_BYTES = 1024 * 1024
MAX_ENTRIES = 1000
MAX_MISTAKES = 50  # An error lists at most this many mistakes.
DEFAULT_ARTIFACTS = 20

_KIND_KEYS = ("group", "version", "kind")
_SWITCHES = {
    "manageStatus": True,
    "watchDependentResources": True,
    "watchClusterScopedResources": False,
    "watchAnnotationsChanges": False,
    "snakeCaseParameters": True,
    "markUnsafe": True,
}
_SETTINGS = ("vars", "reconcilePeriod", "maxRunnerArtifacts", "blacklist", "selector", "finalizer")
_ENTRY_KEYS = (*_KIND_KEYS, "playbook", "role", *_SETTINGS, *_SWITCHES)
_VARIABLE = re.compile(r"\$(?:\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))", re.ASCII)
_NOTHING = Selector.parse("unset-variable,!unset-variable")
_SHAPE = "a watches file is a list of entries, each starting like '- group: example.com'"


@dataclass(frozen=True)
class Finalizer:
    name: str
    content: Content
    vars: Object


@dataclass(frozen=True)
class WatchesEntry:
    line: int
    kind: Kind
    content: Content
    vars: Object
    finalizer: Finalizer | None
    selector: Selector
    blacklist: frozenset[Kind]
    # 0 means the period in `AnsibleOptions`. A negative value turns periodic runs off.
    reconcile_period: float
    max_runner_artifacts: int
    manage_status: bool
    watch_dependent_resources: bool
    watch_cluster_scoped_resources: bool
    watch_annotations_changes: bool
    snake_case_parameters: bool
    mark_unsafe: bool


def read_watches(path: Path, locations: Locations) -> list[WatchesEntry]:
    """Return the entries, or raise `BadYaml` with every mistake. Ignored keys log a warning."""
    mistakes: list[BadYaml] = []
    mappings = list(_mappings(path, mistakes))
    if not mappings and not mistakes:
        raise BadYaml(str(path), None, f"there is nothing to watch; {_SHAPE}")
    if len(mappings) > MAX_ENTRIES:
        raise BadYaml(str(path), None, f"more than the limit of {MAX_ENTRIES:,} entries")
    entries = [
        _entry(Fields(str(path), each, _ENTRY_KEYS, mistakes), locations) for each in mappings
    ]
    if mistakes:
        first, *others = sorted(mistakes, key=lambda mistake: mistake.line or 0)
        lines = [str(mistake) for mistake in (first, *others)]
        if len(lines) > MAX_MISTAKES:
            lines[MAX_MISTAKES:] = [f"and {len(lines) - MAX_MISTAKES:,} more"]
        first.args = ("\n".join(lines),)
        raise first
    return [entry for entry in entries if entry]


def _mappings(path: Path, mistakes: list[BadYaml]) -> Iterator[LinedMap]:
    for line, document in _documents(path):
        if isinstance(document, dict) and "apiVersion" in document:
            raise BadYaml(str(path), line, "this is a manifest, for --apply, not a watches file")
        if not isinstance(document, list):
            raise BadYaml(str(path), line, _SHAPE)
        for number, item in enumerate(document, start=1):
            if item is None:
                continue
            if not isinstance(item, LinedMap):
                mistakes.append(
                    BadYaml(str(path), line, f"item {number} is not a mapping; {_SHAPE}")
                )
            elif chart := next((key for key in item if key.lower() == "chart"), None):
                cause = (
                    "a chart is for a Helm operator. Pilothouse runs Ansible roles and playbooks"
                )
                mistakes.append(BadYaml(str(path), item.lines.get(chart), cause))
            else:
                yield item


def _documents(path: Path) -> list[tuple[int, object]]:
    text = _VARIABLE.sub(_substitute, read_text(path, MAX_BYTES))
    try:
        return parse_yaml(text, str(path), lined=True)
    except BadYaml as error:
        # An unset ${VARIABLE} stays in the text, and its braces are an error inside { } or [ ].
        lines = text.splitlines()[error.line - 1 : error.line] if error.line else []
        if unset := _VARIABLE.search("".join(lines)):
            error.args = (f"{error}. Note that {unset[0]} is not set",)
        raise


def _substitute(match: re.Match[str]) -> str:
    name = match[1] or match[2]
    return os.environ.get(name, f"${{{name}}}")


def _entry(fields: Fields, locations: Locations) -> WatchesEntry | None:
    kind, content = _kind(fields, "the entry"), _content(fields, locations)
    if "role" not in fields and "playbook" not in fields:
        whose = f"the entry for {kind.kind}" if kind else "the entry"
        fields.add_mistake(f"{whose} needs a role or a playbook", "role")
    blacklist = fields.sections("blacklist", _KIND_KEYS)
    settings: dict[str, Any] = {
        "vars": fields.mapping("vars"),
        "finalizer": _finalizer(fields, content, locations),
        "selector": _selector(fields),
        "blacklist": frozenset(_kind(item, "an item of blacklist") for item in blacklist),
        "reconcile_period": fields.parsed("reconcilePeriod", _period) or 0,
        "max_runner_artifacts": fields.count("maxRunnerArtifacts") or DEFAULT_ARTIFACTS,
    }
    for key, on in _SWITCHES.items():
        settings[re.sub("(?=[A-Z])", "_", key).lower()] = fields.boolean(key, on)
    return WatchesEntry(fields.line, kind, content, **settings) if kind and content else None


def _kind(fields: Fields, whose: str) -> Kind | None:
    known = len(fields.mistakes)
    group = fields.text("group")
    version, kind = fields.required("version", whose), fields.required("kind", whose)
    # Each part is checked separately, so that the error points at the right line.
    for key, api_version, name, example in (
        ("group", f"{group}/v1" if group else "v1", "A", "cache.example.com"),
        ("version", f"a/{version}", "A", "v1alpha1"),
        ("kind", "v1", kind, "Memcached"),
    ):
        try:
            Kind(api_version, name)
        except ValueError:
            text = fields.text(key)
            cause = (
                "is not set" if _VARIABLE.fullmatch(text) else f"is not a {key}, such as {example}"
            )
            fields.add_mistake(f"{text} {cause}", key)
    if len(fields.mistakes) > known:
        return None
    return Kind(f"{group}/{version}" if group else version, kind)


def _period(text: str) -> float:
    try:
        return parse_go_duration(text)
    except ValueError as error:
        raise ValueError(f"reconcilePeriod cannot be {text}: {error}") from None


def _content(fields: Fields, locations: Locations) -> Content | None:
    if not fields.text("playbook"):
        return fields.parsed("role", locations.role)
    if "role" in fields:
        fields.warn("the role is ignored, because a playbook is given too.", "role")
    return fields.parsed("playbook", locations.playbook)


def _finalizer(entry: Fields, main: Content | None, locations: Locations) -> Finalizer | None:
    if (fields := entry.section("finalizer", ("name", "playbook", "role", "vars"))) is None:
        return None
    name = fields.required("name", "the finalizer")
    content, variables = _content(fields, locations), fields.mapping("vars")
    if not variables and "role" not in fields and "playbook" not in fields:
        fields.add_mistake("the finalizer needs a role, a playbook or vars", "vars")
    return Finalizer(name, runs, variables) if (runs := content or main) else None


def _selector(entry: Fields) -> Selector:
    if (fields := entry.section("selector", ("matchLabels", "matchExpressions"))) is None:
        return Selector()
    known = len(entry.mistakes)
    selector = {
        "matchLabels": {k: _label(v) for k, v in fields.mapping("matchLabels").items()},
        "matchExpressions": [
            {
                "key": item.required("key", "an expression"),
                "operator": item.required("operator", "an expression"),
                "values": [_label(value) for value in item.sequence("values")],
            }
            for item in fields.sections("matchExpressions", ("key", "operator", "values"))
        ],
    }
    if unset := _VARIABLE.search(str(selector)):
        entry.warn(f"{unset[0]} is not set, so this selector matches no object.", "selector")
        return _NOTHING
    try:
        return Selector.parse(selector)
    except ValueError as error:
        if len(entry.mistakes) == known:
            entry.add_mistake(str(error), "selector")
        return _NOTHING


def _label(value: object) -> object:
    """Return a label's value as text. YAML reads `1` as a number and `true` as a boolean."""
    return json.dumps(value) if isinstance(value, int) else "" if value is None else value
