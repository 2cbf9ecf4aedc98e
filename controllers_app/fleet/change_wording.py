"""Puts groups of changes into words."""

from pilothouse.reports.changes import ChangeGroup, counted_kind, describe_paths
from pilothouse.reports.text import counted

_PATHS_NAMED = 3
_PAST_TENSE = {"create": "created", "change": "changed", "delete": "deleted"}


def describe_group(group: ChangeGroup) -> str:
    """Return a sentence with no full stop, such as "51 Services were deleted"."""
    is_one = group["count"] == 1
    objects = counted_kind(group["count"], group["kind"])
    if group["verb"] == "delete" and not group["examples"]:
        requests = counted(group["count"], "request")
        return f"{requests} deleted a collection of the kind {group['kind']}"
    if group["verb"] != "change":
        return f"{objects} {'was' if is_one else 'were'} {_PAST_TENSE[group['verb']]}"
    sentence = f"{objects} changed"
    if group["paths"]:
        sentence += f" in {describe_paths(group, _PATHS_NAMED)}"
    if group["restarts_pods"]:
        sentence += f", which restarts {'its' if is_one else 'their'} Pods"
    return sentence
