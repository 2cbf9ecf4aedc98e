"""Short phrases that describe a reconcile's triggers and writes, and an audit entry's action."""

from collections.abc import Sequence

from controllers_app.models import AuditEntry, Reconcile
from core_app.pages.formats import milliseconds, span
from pilothouse.reports.changes import is_deletion
from pilothouse.reports.records import Trigger, Write
from pilothouse.reports.text import UNKNOWN_WRITER

_MAX_PAIR_CHARS = 40
_CAUSES = {
    "startup": "found at start-up",
    "requeue": "requeue",
    "retry": "retry",
    "period": "periodic",
    "manual": "asked for",
    "daemon": "a daemon or background task",
}
_AUDIT_VERBS: dict[str, str] = {
    AuditEntry.Action.PAUSE: "paused",
    AuditEntry.Action.RESUME: "resumed",
    AuditEntry.Action.EXPIRE: "ended the expired pause of",
    AuditEntry.Action.RECONCILE: "asked to reconcile",
    AuditEntry.Action.RESTORE: "restored the pause of",
    AuditEntry.Action.FORGET: "forgot",
    AuditEntry.Action.ACKNOWLEDGE: "acknowledged",
    AuditEntry.Action.UNACKNOWLEDGE: "ended the acknowledgement of",
    AuditEntry.Action.CREATE_ACCOUNT: "added",
    AuditEntry.Action.CHANGE_ACCOUNT: "changed",
    AuditEntry.Action.DELETE_ACCOUNT: "deleted",
    AuditEntry.Action.GRANT: "granted",
    AuditEntry.Action.REVOKE_GRANT: "revoked the grant of",
    AuditEntry.Action.CREATE_TOKEN: "created",
    AuditEntry.Action.REVOKE_TOKEN: "revoked",
    AuditEntry.Action.CREATE_LOGIN_LINK: "made a sign-in link for",
}


def audit_verb(entry: AuditEntry) -> str:
    return _AUDIT_VERBS.get(entry.action, entry.action)


def cause(run: Reconcile) -> str:
    """Say why the run started. If it had several triggers, another writer's change is named."""
    triggers: list[Trigger] = run.triggers
    if not triggers:
        return ""
    main = min(triggers, key=lambda trigger: (trigger["type"] in _CAUSES, trigger["own_write"]))
    others = len(triggers) - 1 + run.triggers_omitted
    return _describe(main, run) + (f" (+{others})" if others else "")


def writer(trigger: Trigger) -> str:
    """Say who made the change. Return "" for a trigger that is not a change."""
    if trigger["type"] in _CAUSES:
        return ""
    if trigger["own_write"]:
        return "by its own write" if trigger["writer"] else "after its last finalizer was removed"
    return f"by {trigger['writer'] or UNKNOWN_WRITER}"


def effect(run: Reconcile) -> str:
    """Say which kinds the run deleted, changed ("wrote") and may have changed ("sent")."""
    kinds: dict[str, dict[str, None]] = {"deleted": {}, "wrote": {}, "sent": {}}
    for write in run.writes:
        if verb := _effect_of(write):
            is_status = write["verb"] == "patch_status" and _is_subject(write, run)
            kinds[verb]["status" if is_status else write["kind"]] = None
    return "; ".join(
        f"{verb} {_abbreviated_list(list(names))}" for verb, names in kinds.items() if names
    )


def delay(run: Reconcile) -> str:
    """Say how long after the run's end the next run was scheduled. It may have come sooner."""
    if run.next_at is None:
        return ""
    wait = (run.next_at - run.started_at).total_seconds() - run.duration_ms / 1000
    return span(round(wait)) if wait >= 1 else milliseconds(max(wait, 0) * 1000)


def _effect_of(write: Write) -> str:
    if write["verb"] == "event" or write["changed"] is False:
        return ""
    if is_deletion(write):
        return "deleted"
    return "wrote" if write["changed"] else "sent"


def _describe(trigger: Trigger, run: Reconcile) -> str:
    if trigger["type"] in _CAUSES:
        return _CAUSES[trigger["type"]]
    words = [] if _is_subject(trigger, run) else [trigger["kind"], trigger["name"]]
    if "metadata.deletionTimestamp" in trigger["paths"]:
        words.append("marked for deletion")
    elif trigger["type"] == "updated" and trigger["paths"]:
        # List metadata last: `kubectl apply` changes an annotation with every edit.
        paths = sorted(trigger["paths"], key=lambda path: path.startswith("metadata."))
        words += [_abbreviated_list(paths, trigger["paths_omitted"]), "changed"]
    else:
        words.append(
            "taken out of the selector" if trigger["type"] == "deselected" else trigger["type"]
        )
    note = ["(only its metadata is watched)"] * trigger.get("metadata_only", False)
    return " ".join([*words, writer(trigger), *note])


def _is_subject(other: Trigger | Write, run: Reconcile) -> bool:
    return (other["kind"], other["namespace"], other["name"]) == (run.kind, run.namespace, run.name)


def _abbreviated_list(items: Sequence[str], omitted: int = 0) -> str:
    """Show the first item, or the first two if they are short, and count the rest."""
    shown = items[:2] if len("".join(items[:2])) <= _MAX_PAIR_CHARS else items[:1]
    more = len(items) - len(shown) + omitted
    return ", ".join(shown) + (f" and {more} more" if more else "")
