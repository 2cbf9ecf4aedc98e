"""Prints a plan, as text or as JSON, and its progress."""

import asyncio
import json
import re
import sys
from collections.abc import Iterator, Sequence

from pilothouse.plan.results import Plan, PlannedChange, RunNote
from pilothouse.reports.changes import (
    ChangeGroup,
    ObjectChange,
    counted_kind,
    describe_paths,
    group_changes,
)
from pilothouse.reports.grouping import group_by
from pilothouse.reports.text import clip, counted, object_key, without_controls
from pilothouse.reports.wording import listed

_WOULD = {"create": "would be created", "change": "would change", "delete": "would be deleted"}
_SIGNS = {"create": "+", "change": "~", "delete": "-"}
_NOTES_SHOWN = 10
_EXAMPLES_SHOWN = 2
_CLEAR_LINE = "\r\x1b[K"


async def show_progress(plan: Plan) -> None:
    """Show the plan's progress on one line of the terminal, until the task is cancelled."""
    if not sys.stderr.isatty():
        return
    try:
        while True:
            total = sum(plan.objects.values())
            text = f"Planned {plan.finished:,} of {total:,} objects" if total else "Listing objects"
            # The cursor goes back to the start, so that a log line overwrites this one.
            print(f"{_CLEAR_LINE}{text}\r", end="", file=sys.stderr, flush=True)
            await asyncio.sleep(0.1)
    finally:
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


def as_json(plan: Plan) -> str:
    def notes(found: Sequence[RunNote], field: str) -> list[dict[str, str]]:
        return [
            {"controller": each.controller, "owner": each.owner, field: each.text}
            for each in sorted(found)
        ]

    document = {
        "changes": [_change_as_json(each) for each in _in_order(plan.changes)],
        "failures": notes(plan.failures, "error"),
        "skipped": [each._asdict() for each in plan.skipped],
        "status_changes": [_change_as_json(each) for each in _in_order(plan.status_changes)],
        "unfinished": notes(plan.unfinished, "reason"),
        "objects": plan.objects,
    }
    return json.dumps(document, indent=2)


def _change_as_json(planned: PlannedChange) -> dict[str, object]:
    return {
        "controller": planned.controller,
        "owner": planned.owner,
        **planned.change._asdict(),
        "server": planned.server or None,
    }


def _in_order(changes: Sequence[PlannedChange]) -> list[PlannedChange]:
    # The sort is stable, so the deletion of an object stays before its recreation.
    return sorted(changes, key=lambda each: (each.controller, each.owner, each.change[1:5]))


def as_text(plan: Plan) -> str:
    lines: list[str] = []
    for controller in [*plan.objects, ""]:
        lines += _section(plan, controller)
    lines += (f"{each.controller}: skipped. {each.reason}" for each in plan.skipped)
    return "\n".join(without_controls(line).replace("\n", "\n    | ") for line in lines)


def _section(plan: Plan, controller: str) -> Iterator[str]:
    changes, of_status = (
        [each for each in found if each.controller == controller]
        for found in (plan.changes, plan.status_changes)
    )
    failures, unfinished = (
        [each for each in found if each.controller == controller]
        for found in (plan.failures, plan.unfinished)
    )
    if not (controller or changes or failures):
        return
    groups = [
        (group, server)
        for server, alike in group_by(changes, lambda each: each.server).items()
        for group in group_changes(each.change for each in alike)
    ]
    total = sum(group["count"] for group, _ in groups)
    totals = [counted(plan.objects[controller], "object")] if controller else []
    totals.append(counted(total, "change") if total else "no changes")
    totals += [counted(len(failures), "failure")] * bool(failures)
    yield f"{controller or 'Outside any run'}: {', '.join(totals)}"
    yield from _table(groups, "  ")
    if plan.with_diffs:
        yield from _diffs(changes)
    if of_status:
        yield "  Changes to the objects' own status, which do not count:"
        groups = [(group, "") for group in group_changes(each.change for each in of_status)]
        yield from _table(groups, "    ")
    if unfinished:
        yield (
            f"  {counted(len(unfinished), 'run')} asked to be run again. A plan is one pass, so "
            "later runs may change more."
        )
        yield from _notes([each for each in unfinished if each.text])
    if failures:
        yield "  The plan is incomplete, because of these failures:"
        yield from _notes(failures)


def _table(groups: Sequence[tuple[ChangeGroup, str]], indent: str) -> Iterator[str]:
    """Yield a line for each group, with the counts and the details each in a column."""
    digits = max((len(f"{group['count']:,}") for group, _ in groups), default=0)
    heads = [
        " " * (digits - len(f"{group['count']:,}"))
        + f"{counted_kind(group['count'], group['kind'])} {_WOULD[group['verb']]}"
        for group, _ in groups
    ]
    width = max(map(len, heads), default=0)
    for head, (group, server) in zip(heads, groups, strict=True):
        where = f"   (in the cluster at {server})" if server else ""
        yield f"{indent}{head:{width}}  {_details(group)}{where}".rstrip()


def _details(group: ChangeGroup) -> str:
    shown = group["examples"][:_EXAMPLES_SHOWN]
    names = ", ".join(shown + ["..."] * (0 < len(shown) < group["count"]))
    if group["verb"] != "change":
        return names or "(with generated names)"
    paths = describe_paths(group, most=4)
    if group["count"] <= _EXAMPLES_SHOWN:
        paths = f"{names}: {paths}"
    whose = "its" if group["count"] == 1 else "their"
    return paths + f"   (restarts {whose} Pods)" * group["restarts_pods"]


def _diffs(changes: Sequence[PlannedChange]) -> Iterator[str]:
    for planned in _in_order(changes):
        yield ""
        yield f"  {_SIGNS[planned.change.verb]} {_label(planned.change)}"
        for path, old, new in planned.diffs:
            values = f"{old or '(absent)'} -> {new or '(absent)'}"
            yield f"      {path}: {new if planned.change.verb == 'create' else values}"
    if changes:
        yield ""


def _label(change: ObjectChange) -> str:
    return f"{change.kind} {object_key(change.namespace, change.name or '(generated name)')}"


def _notes(notes: Sequence[RunNote]) -> Iterator[str]:
    """Yield a line for each group of similar notes, with the largest group first."""
    alike = sorted(group_by(sorted(notes), _without_name).values(), key=len, reverse=True)
    for some in alike[:_NOTES_SHOWN]:
        owners = listed((each.owner for each in some if each.owner), _EXAMPLES_SHOWN)
        yield f"    {owners}{': ' * bool(owners)}{clip(some[0].text)}"
    if rest := sum(map(len, alike[_NOTES_SHOWN:])):
        yield f"    And {rest:,} more, which --json lists."


def _without_name(note: RunNote) -> str:
    """Return the note's text without the namespace and name of the object that it is about.

    A child's name often contains them, which would put similar notes in separate groups.
    """
    words = "|".join(map(re.escape, filter(None, reversed(note.owner.split("/")))))
    return re.sub(rf"\b({words})\b", "", note.text) if words else note.text
