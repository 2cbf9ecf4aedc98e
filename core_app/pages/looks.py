"""The colour and icon of each state, and the one-line problems that pages list."""

from datetime import datetime
from typing import NamedTuple

SEVERITIES = ("error", "warning", "info")


class Look(NamedTuple):
    tone: str  # a `tone-` class of theme.css
    icon: str  # a symbol of core_app/icons.html


# The states, outcomes, severities and audited actions that share each look.
_STATES = {
    Look("ok", "check"): "success allowed ok running watching serving resolved live idle created",
    Look("info", "repeat"): "requeue reconcile scheduled",
    Look("neutral", "minus"): "gone deleted deselected absent not-found",
    Look("violet", "repeat"): "stale",
    Look("error", "error"): "error failed unreachable critical failing silent blocked backing-off",
    Look("orange", "clock"): "timeout",
    Look("plum", "ban"): "terminal given-up",
    Look("info", "pencil"): "patched changed updated",
    Look("orange", "ban"): "denied",
    Look(
        "warning", "warning"
    ): "ignored rescued warning restarting unconfirmed behind unacknowledge",
    Look("info", "info"): "info",
    Look("neutral", "clock"): "waiting starting expire",
    Look("neutral", "offline"): "offline removed forget",
    Look("error", "ban"): "refused",
    Look("violet", "help"): "unanswered",
    Look("neutral", "help"): "unknown",
    Look("warning", "pause"): "paused pause restore",
    Look("warning", "clock"): "pausing queued",
    Look("warning", "ban"): "filtered not-selected not-owned namespace-not-watched",
    Look("info", "box"): "owned",
    Look("neutral", "check"): "acknowledged acknowledge",
    Look("ok", "play"): "resume",
    Look("neutral", "key"): "create-token grant",
    Look("neutral", "ban"): "revoke-token revoke-grant",
    Look("neutral", "user"): "create-login-link create-account change-account delete-account",
}
_UNLISTED = Look("neutral", "minus")
_LOOKS = {state: each for each, states in _STATES.items() for state in states.split()}


def look(state: str) -> Look:
    """Return the colour and icon of a state. An unknown state is grey."""
    return _LOOKS.get(state, _UNLISTED)


class Problem(NamedTuple):
    """A warning or error that a page lists in one line."""

    severity: str  # one of SEVERITIES
    title: str
    detail: str
    url: str = ""
    operator: str = ""  # the operator's name, or with several clusters "name@cluster"
    since: datetime | None = None
