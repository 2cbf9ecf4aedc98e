"""The colour and icon of each state, the same wherever it is shown."""

from typing import NamedTuple


class Look(NamedTuple):
    tone: str  # a `tone-` class of theme.css
    icon: str  # a symbol of core_app/icons.html


_GOOD = Look("ok", "check")
_BAD = Look("error", "error")
_DOUBTFUL = Look("warning", "warning")
_PENDING = Look("neutral", "clock")
_INERT = Look("neutral", "minus")

_LOOKS = {
    # Outcomes of a reconcile
    "success": _GOOD,
    "requeue": Look("info", "repeat"),
    "gone": _INERT,
    "stale": Look("violet", "repeat"),
    "error": _BAD,
    "timeout": Look("orange", "clock"),
    "terminal": Look("plum", "ban"),
    # Outcomes of an admission
    "allowed": _GOOD,
    "patched": Look("info", "pencil"),
    "denied": Look("orange", "ban"),
    # Results of a playbook's task
    "changed": Look("info", "pencil"),
    "ignored": _DOUBTFUL,
    "rescued": _DOUBTFUL,
    "failed": _BAD,
    "unreachable": _BAD,
    # Levels of a log line, where they are not severities too
    "critical": _BAD,
    # Severities
    "ok": _GOOD,
    "info": Look("info", "info"),
    "warning": _DOUBTFUL,
    # Controllers, watches and runnables
    "running": _GOOD,
    "watching": _GOOD,
    "serving": _GOOD,
    "waiting": _PENDING,
    "starting": _PENDING,
    "offline": Look("neutral", "offline"),
    "refused": Look("error", "ban"),
    "failing": _BAD,
    "restarting": _DOUBTFUL,
    "unknown": Look("neutral", "help"),
    # Findings
    "resolved": _GOOD,
    # Pauses
    "paused": Look("warning", "pause"),
    "pausing": Look("warning", "clock"),
    "unconfirmed": _DOUBTFUL,
    # Managers, the broker and the collectors
    "live": _GOOD,
    "silent": _BAD,
    "blocked": _BAD,
    "behind": _DOUBTFUL,
    # Audited actions
    "pause": Look("warning", "pause"),
    "resume": Look("ok", "play"),
    "expire": _PENDING,
    "reconcile": Look("info", "repeat"),
    "create-token": Look("neutral", "key"),
    "revoke-token": Look("neutral", "ban"),
    "create-login-link": Look("neutral", "user"),
}


def look(state: str) -> Look:
    """States may be added by newer managers, so one that is not known is merely grey."""
    return _LOOKS.get(state, _INERT)
