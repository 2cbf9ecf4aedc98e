"""The colour and icon of each state, and the banners that pages show."""

from datetime import datetime
from typing import NamedTuple

SEVERITIES = ("error", "warning", "info")


class Style(NamedTuple):
    tone: str  # A `tone-` class of theme.css.
    icon: str  # A symbol of core_app/icons.html.


# The states, outcomes, severities and audited actions that share each style.
_STATES = {
    Style("ok", "check"): (
        "success allowed ok running watching serving resolved live idle created healthy"
    ),
    Style("info", "repeat"): "requeue reconcile scheduled progressing",
    Style("neutral", "minus"): "gone deleted deselected absent not-found",
    Style("violet", "repeat"): "stale",
    Style("error", "error"): (
        "error failed unreachable critical failing silent blocked backing-off degraded"
    ),
    Style("orange", "clock"): "timeout terminating",
    Style("plum", "ban"): "terminal given-up",
    Style("info", "pencil"): "patched changed updated",
    Style("orange", "ban"): "denied",
    Style(
        "warning", "warning"
    ): "ignored rescued warning restarting unconfirmed behind unacknowledge",
    Style("info", "info"): "info",
    Style("neutral", "clock"): "waiting starting expire",
    Style("neutral", "offline"): "offline removed forget",
    Style("error", "ban"): "refused",
    Style("violet", "help"): "unanswered",
    Style("neutral", "help"): "unknown",
    Style("warning", "pause"): "paused pause restore",
    Style("warning", "clock"): "pausing queued",
    Style("warning", "ban"): "filtered shadowed not-selected not-owned namespace-not-watched",
    Style("info", "box"): "owned",
    Style("neutral", "check"): "acknowledged acknowledge",
    Style("ok", "play"): "resume",
    Style("neutral", "key"): "create-token grant",
    Style("neutral", "ban"): "revoke-token revoke-grant",
    Style("neutral", "user"): "create-login-link create-account change-account delete-account",
}
_UNLISTED = Style("neutral", "minus")
_STYLES = {state: each for each, states in _STATES.items() for state in states.split()}


def style_of(state: str) -> Style:
    """Return the colour and icon of a state. An unknown state is grey."""
    return _STYLES.get(state, _UNLISTED)


class Banner(NamedTuple):
    """A warning or error above a page, such as that it may be out of date."""

    severity: str  # One of `SEVERITIES`.
    title: str
    detail: str
    operator: str = ""  # The operator's name, or "name@cluster" if there are several clusters.
    since: datetime | None = None
