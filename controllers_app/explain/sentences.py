"""Puts the facts of an object's health into words, for both its page and `pilothouse why`.

The functions take a fact as the manager reports it or as the API shows it.
"""

from collections.abc import Mapping
from typing import Any

from pilothouse.reports.text import UNKNOWN_WRITER, counted, object_key
from pilothouse.reports.wording import listed

_PAST_TENSES = {"create": "created", "delete": "deleted"}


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
    objects = {name_of(write) for write in edit["wrote"]}
    wrote = f"to {counted(len(objects), 'object')}" if objects else "nothing"
    return f"{edited} {runs} followed, and wrote {wrote}."


def past_tense(write: Mapping[str, Any]) -> str:
    return _PAST_TENSES.get(write["verb"], "changed")
