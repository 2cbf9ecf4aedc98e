"""The sentences that say what a deploy wrote, and how its objects' health changed."""

from collections import Counter
from collections.abc import Sequence

from django.utils import timezone

from controllers_app.fleet.deploy_writes import Written
from pilothouse.reports.changes import ChangeGroup, counted_kind, is_disruptive
from pilothouse.reports.health import WORST_FIRST, Health
from pilothouse.reports.text import counted
from pilothouse.reports.wording import listed

# A sentence lists the actions in this order.
_ACTIONS = ("deleted", "restarted the Pods of", "changed", "created")
_KINDS_NAMED = 2


def is_any_disruptive(written: Written) -> bool:
    return any(map(is_disruptive, written.groups))


def describe_writes(written: Written) -> str:
    """Return one sentence, such as: It deleted 51 Services and changed 2 ConfigMaps."""
    if not written.groups:
        if not written.is_known:
            return "What it wrote was not recorded."
        if written.caveats:
            return "No change is on record for it, but the record is incomplete."
        if written.starts[-1].followed_until > timezone.now():
            return "So far, it has changed nothing without being asked."
        return "It changed nothing without being asked."
    clauses = []
    for action in _ACTIONS:
        if groups := [each for each in written.groups if _action_of(each) == action]:
            clauses.append(f"{action} {_objects(groups)}")
    if written.caveats:
        clauses.append("may have written more")
    if len(clauses) > 2 or any(" and " in each for each in clauses[:-1]):
        return f"It {', '.join(clauses[:-1])}, and {clauses[-1]}."
    return f"It {' and '.join(clauses)}."


def _action_of(group: ChangeGroup) -> str:
    if group["restarts_pods"]:
        return "restarted the Pods of"
    return f"{group['verb']}d"


def _objects(groups: Sequence[ChangeGroup]) -> str:
    by_kind: Counter[str] = Counter()
    collections = set()
    for each in groups:
        if each["verb"] == "delete" and not each["examples"]:
            collections.add(f"a collection of the kind {each['kind']}")
        else:
            by_kind[each["kind"]] += each["count"]
    kinds = by_kind.most_common()
    named = kinds if len(kinds) <= _KINDS_NAMED + 1 else kinds[:_KINDS_NAMED]
    parts = [*sorted(collections), *(counted_kind(count, kind) for kind, count in named)]
    if others := by_kind.total() - sum(count for _, count in named):
        parts.append(counted(others, "other object"))
    return listed(parts, most=len(parts))


def is_health_worse(written: Written) -> bool:
    before, after = written.health_before, written.health_after
    return bool(before and after and after["degraded"] > before["degraded"])


def describe_health(written: Written) -> str:
    before, after = written.health_before, written.health_after
    if after is None:
        return "The health of its objects afterwards is unknown."
    return f"{'Before and after' if before == after else 'After'} it, {_counts(after)}."


def describe_earlier_health(written: Written) -> str:
    """Return the sentence to follow `describe_health`, or "" if it needs none."""
    before, after = written.health_before, written.health_after
    if before == after:
        return ""
    return f"Before it, {_counts(before)}." if before else "Their health before it is unknown."


def _counts(counts: dict[Health, int]) -> str:
    """Return a clause such as "3 of 300 objects were degraded and 2 were progressing"."""
    total = sum(counts.values())
    unwell = [(counts[each], each) for each in WORST_FIRST if each != "healthy" and counts[each]]
    if not total:
        return "there were no objects"
    if not unwell:
        return (
            "the only object was healthy" if total == 1 else f"all {total:,} objects were healthy"
        )
    clauses: list[str] = []
    for count, health in unwell:
        of_all = "" if clauses else f" of {counted(total, 'object')}"
        clauses.append(f"{count:,}{of_all} {'was' if count == 1 else 'were'} {health}")
    return listed(clauses, most=len(clauses))
