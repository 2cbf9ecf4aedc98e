"""Puts the facts of an object's health into words, for both its page and `pilothouse why`.

The functions take a fact as the manager reports it or as the API shows it.
"""

from collections.abc import Mapping
from typing import Any

from pilothouse.reports.health import MAX_WROTE
from pilothouse.reports.text import UNKNOWN_WRITER, counted, object_key, plural_of
from pilothouse.reports.wording import listed

_PAST_TENSES = {
    "create": "created",
    "create_eviction": "evicted",
    "delete": "deleted",
    "deletecollection": "deleted",
}


def name_of(identity: Mapping[str, Any]) -> str:
    return f"{identity['kind']} {object_key(identity['namespace'], identity['name'])}"


def chain_of(reason: Mapping[str, Any]) -> str:
    return " → ".join(map(name_of, reason["chain"]))


def cause_of(reason: Mapping[str, Any]) -> str:
    """Return a reason's message without the chain that it begins with."""
    return str(reason["message"]).removeprefix(f"{chain_of(reason)}: ")


def edit_sentences(edit: Mapping[str, Any], when: str) -> str:
    """Say what was edited, by whom, and whether the runs that followed wrote anything."""
    paths = edit["paths"]
    what = f"{listed(paths)} {'was' if len(paths) == 1 else 'were'}" if paths else "It was"
    edited = f"{what} edited {when} by {edit['writer'] or UNKNOWN_WRITER}."
    if not edit["runs"]:
        return f"{edited} No run has followed."
    runs = "One run" if edit["runs"] == 1 else counted(edit["runs"], "run")
    writes = edit["wrote"]
    if not writes:
        return f"{edited} {runs} followed, and wrote nothing."
    # A deleted collection held at least one object, but that object may already be in `named`.
    named = {name_of(write) for write in writes if not is_collection(write)}
    objects = counted(max(len(named), 1), "object")
    if len(writes) >= MAX_WROTE or any(map(is_collection, writes)):
        objects = f"at least {objects}"
    return f"{edited} {runs} followed, and wrote to {objects}."


def is_collection(write: Mapping[str, Any]) -> bool:
    return bool(write["verb"] == "deletecollection")


def target_of(write: Mapping[str, Any]) -> str:
    if not is_collection(write):
        return name_of(write)
    where = f" in {write['namespace']}" if write["namespace"] else ""
    return f"a collection of {plural_of(write['kind'])}{where}"


def past_tense(write: Mapping[str, Any]) -> str:
    if write["verb"] in _PAST_TENSES:
        return _PAST_TENSES[write["verb"]]
    verb, _, subresource = write["verb"].partition("_")
    if verb == "create":
        return f"created a {subresource} for"
    return "changed" if write["changed"] else "may have changed"
