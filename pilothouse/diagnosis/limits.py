"""Limits the findings in one snapshot, so that no controller can crowd out another."""

from pilothouse.reports.fair_table import fair_share
from pilothouse.reports.findings import (
    MAX_FINDINGS_ALIKE,
    MAX_OBJECTS_IN_ALL,
    Finding,
    ObjectGroup,
    finding,
    groups_of,
    with_groups,
)
from pilothouse.reports.grouping import group_by


def within_limits(found: list[Finding]) -> list[Finding]:
    """Return the findings to report: errors first, and then the oldest first."""
    distinct = {each["key"]: each for each in found}.values()
    oldest_first = sorted(distinct, key=lambda each: each["since"])
    kept: list[Finding] = []
    for alike in group_by(oldest_first, lambda each: (each["code"], _owner(each))).values():
        if len(alike) > MAX_FINDINGS_ALIKE:
            alike[MAX_FINDINGS_ALIKE - 1 :] = [_summary(alike[MAX_FINDINGS_ALIKE - 1 :])]
        kept += alike
    _shorten_object_lists(kept)
    return sorted(kept, key=lambda each: (each["severity"], each["since"]))


def _owner(found: Finding) -> tuple[str, ...]:
    """Return the owner whose quota the finding uses: its controllers, its kind and its webhook."""
    return (*sorted(found["controllers"]), found["api_version"], found["kind"], found["webhook"])


def _summary(rest: list[Finding]) -> Finding:
    """Return one finding that replaces those of one code and owner that are over the limit."""
    first = rest[0]
    summary = finding(
        first["code"],
        "error" if any(each["severity"] == "error" for each in rest) else "warning",
        ["summary", *_owner(first)],
        message=f"There are {len(rest):,} more findings like this one, with different causes. "
        f"The oldest is: {first['message']}",
        fix=first["fix"],
        since=first["since"],
        controllers=first["controllers"],
        objects=list(dict.fromkeys(key for each in rest for key in each["objects"])),
        webhook=first["webhook"],
        snippet=first["snippet"],
    )
    summary["api_version"], summary["kind"] = first["api_version"], first["kind"]
    if any(each["groups"] for each in rest):
        summary = with_groups(summary, _merged_groups(rest))
    summary["count"] += sum(each["count"] - _listed(each) for each in rest)
    summary["is_summary"] = True
    return summary


def _merged_groups(found: list[Finding]) -> list[ObjectGroup]:
    groups = (group for each in found for group in groups_of(each))
    return [
        own[0] | {"objects": list(dict.fromkeys(key for each in own for key in each["objects"]))}
        for own in group_by(groups, lambda each: (each["controller"], each["kind"])).values()
    ]


def _listed(found: Finding) -> int:
    """Return how many objects the finding names."""
    return len({(each["kind"], key) for each in groups_of(found) for key in each["objects"]})


def _shorten_object_lists(found: list[Finding]) -> None:
    """Share `MAX_OBJECTS_IN_ALL` equally among the owners, and then among each one's findings."""
    by_owner = list(group_by(found, _owner).values())
    wanted = [[_listed(each) for each in own] for own in by_owner]
    room = fair_share(map(sum, wanted), MAX_OBJECTS_IN_ALL)
    for own, lengths in zip(by_owner, wanted, strict=True):
        share = max(fair_share(lengths, room), 1)
        for each in own:
            _shorten(each, share)


def _shorten(found: Finding, room: int) -> None:
    if groups := found["groups"]:
        room = max(fair_share((len(each["objects"]) for each in groups), room), 1)
        found["groups"] = [each | {"objects": each["objects"][:room]} for each in groups]
    found["objects"] = found["objects"][:room]
