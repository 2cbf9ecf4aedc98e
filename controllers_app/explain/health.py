"""Collects an object's health from the managers' replies, or else from its stored rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from controllers_app.explain.targets import Target
from controllers_app.fleet.object_health import ObjectHealth, run_ids
from controllers_app.fleet.status import Fleet
from controllers_app.models import Controller, TrackedObject
from pilothouse.reports.explanations import Reply
from pilothouse.reports.health import (
    WORST_FIRST,
    ChildHealth,
    Health,
    HealthAnswer,
    LastEdit,
    Reason,
    WarningEvent,
    Wrote,
)
from pilothouse.reports.records import Condition

# Identifies what judged an object: an operator's id and a controller's key. The key is empty for an
# observed object or a child.
_Judge: TypeAlias = tuple[int, str]

_NOT_ASKED = "No manager answered, so its conditions, Events and children were not checked."


@dataclass(frozen=True)
class Judgement:
    """The health of one object, and the facts behind it. It is empty if nothing judges it.

    Each reason and each write also has `run`, which is the id of its run or None.
    """

    health: Health | None = None
    reasons: list[Reason] = field(default_factory=list)
    unknown_because: str = ""
    last_edit: LastEdit | None = None
    unasked: list[Wrote] = field(default_factory=list)
    children: list[ChildHealth] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)
    events: list[WarningEvent] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


class Judgements:
    """One object's health, as each of its controllers and observers judges it."""

    def __init__(
        self,
        target: Target,
        fleet: Fleet,
        controllers: Iterable[Controller],
        replies: Mapping[int, Reply],
        operator: str = "",
    ) -> None:
        """Read the health from `replies`, or from stored rows for an operator that gave no reply.

        `replies` is keyed by operator id. Only the judgements of `controllers` and of observers are
        kept. If `operator` is given, only that operator's stored rows are read.
        """
        found = {
            (operator_id, entry["controller"]): _from_reply(entry)
            for operator_id, reply in replies.items()
            for entry in reply["health"]
        }
        rows = target.rows_in(TrackedObject, fleet.cluster).filter(
            is_gone=False, operator__retired_at=None
        )
        rows = rows.filter(operator__name=operator) if operator else rows
        health = ObjectHealth(fleet)
        self.was_observed = False  # Whether a stored row shows that the object is observed.
        for row in rows.exclude(operator__in=list(replies)).select_related("controller"):
            self.was_observed |= row.controller is None
            key = row.controller.key if row.controller else ""
            found[row.operator_id, key] = _from_row(row, health)
        subjects = {
            (each.operator_id, each.key): (each.pk, target.namespace, target.name)
            for each in controllers
        }
        runs = run_ids(
            (*subjects[judge], at)
            for judge in found.keys() & subjects.keys()
            for at in _run_times(found[judge])
        )
        self._by_judge = {
            judge: _with_runs(judgement, subjects.get(judge, (None, "", "")), runs)
            for judge, judgement in found.items()
            if judge in subjects or not judge[1]
        }

    def of(self, controller: Controller) -> Judgement:
        """Return the controller's judgement of the object.

        If the controller does not reconcile the object, return its operator's judgement of the
        object as a child or an observed object.
        """
        own = self._by_judge.get((controller.operator_id, ""), Judgement())
        return self._by_judge.get((controller.operator_id, controller.key), own)

    def without_controller(self) -> Judgement:
        """Return what is known from the object itself, and not from any run."""
        return _combine([each for (_, key), each in self._by_judge.items() if not key])

    def overall(self) -> Judgement:
        """Return the worst health that anything gives the object, with all the reasons."""
        return _combine(list(self._by_judge.values()))


def _run_times(judgement: Judgement) -> set[float]:
    edit = judgement.last_edit
    writes = [*judgement.unasked, *(edit["wrote"] if edit else [])]
    of_reasons = {each["run_at"] for each in judgement.reasons if each["run_at"]}
    return of_reasons | {each["run_at"] for each in writes}


def _with_runs(
    judgement: Judgement, subject: tuple[int | None, str, str], runs: Mapping[Any, int]
) -> Judgement:
    """Add `run` to every fact that has a `run_at`."""

    def linked(facts: Sequence[Any]) -> list[Any]:
        return [each | {"run": runs.get((*subject, each["run_at"]))} for each in facts]

    edit = judgement.last_edit
    return replace(
        judgement,
        reasons=linked(judgement.reasons),
        unasked=linked(judgement.unasked),
        last_edit=edit | {"wrote": linked(edit["wrote"])} if edit else None,
    )


def _combine(judgements: Sequence[Judgement]) -> Judgement:
    """Merge the judgements of one object. The result has the worst health, and each fact once."""
    ranked = sorted(judgements, key=lambda each: WORST_FIRST.index(each.health or "healthy"))
    if not ranked:
        return Judgement()
    reasons = {(r["code"], r["message"]): r for each in ranked for r in each.reasons}
    edits = [each.last_edit for each in ranked if each.last_edit]
    unasked = [write for each in ranked for write in each.unasked]
    children = {
        (child["api_version"], child["kind"], child["namespace"], child["name"]): child
        for each in reversed(ranked)
        for child in each.children
    }
    events = {
        (*event["object"].values(), event["reason"], event["message"]): event
        for each in reversed(ranked)
        for event in each.events
    }
    return Judgement(
        health=ranked[0].health,
        reasons=sorted(reasons.values(), key=lambda each: WORST_FIRST.index(each["health"])),
        unknown_because=ranked[0].unknown_because,
        last_edit=_latest_edit(edits),
        unasked=sorted(unasked, key=lambda each: each["run_at"], reverse=True),
        children=list(children.values()),
        conditions=next((each.conditions for each in ranked if each.conditions), []),
        events=sorted(events.values(), key=lambda each: each["last_at"], reverse=True),
        unchecked=list(dict.fromkeys(text for each in ranked for text in each.unchecked)),
    )


def _latest_edit(edits: Sequence[LastEdit]) -> LastEdit | None:
    """Return the latest edit, with the runs and writes that followed it in all controllers."""
    if not edits:
        return None
    latest = max(edits, key=lambda each: each["at"])
    same = [e for e in edits if (e["writer"], e["paths"]) == (latest["writer"], latest["paths"])]
    return latest | {
        "runs": sum(each["runs"] for each in same),
        "wrote": [write for each in same for write in each["wrote"]],
    }


def _from_reply(entry: HealthAnswer) -> Judgement:
    return Judgement(
        health=entry["health"],
        reasons=entry["reasons"],
        last_edit=entry["last_edit"],
        unasked=entry["unasked"],
        children=entry["children"],
        conditions=entry["conditions"],
        events=entry["events"],
        unchecked=entry["unchecked"],
    )


def _from_row(row: TrackedObject, health: ObjectHealth) -> Judgement:
    shown = health.of(row)
    return Judgement(
        health=shown.health,
        reasons=shown.reasons,
        unknown_because=shown.unknown_because,
        last_edit=row.facts["last_edit"] if row.facts else None,
        unasked=row.facts["unasked"] if row.facts else [],
        unchecked=[_NOT_ASKED],
    )
