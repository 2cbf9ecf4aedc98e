"""Reads an object's status conditions. A status may have any shape, so nothing here raises."""

from datetime import UTC, datetime

from pilothouse.kube.kind import Object
from pilothouse.masking.refusals import without_values
from pilothouse.reports.records import Condition
from pilothouse.reports.text import clip

READY = "Ready"
MAX_CONDITIONS = 50
_LONGEST_READ = 16_000  # The rest of a longer message is not searched for values to mask.
_LONGEST_SHOWN = 1_000


def as_map(value: object) -> Object:
    return value if isinstance(value, dict) else {}


def maps_in(value: object) -> list[Object]:
    """Return the maps in a list, or nothing if the value is not a list."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def conditions_by_type(obj: Object) -> dict[str, Object]:
    """Return the object's conditions. If a type is listed twice, the later entry wins."""
    listed = maps_in(as_map(obj.get("status")).get("conditions"))[-MAX_CONDITIONS:]
    return {each["type"]: each for each in listed if isinstance(each.get("type"), str)}


def observed_generation(obj: Object) -> int | None:
    # Other conditions than Ready are often set once, so their observedGeneration is stale.
    observed = as_map(obj.get("status")).get("observedGeneration")
    if observed is None:
        observed = conditions_by_type(obj).get(READY, {}).get("observedGeneration")
    return observed if type(observed) is int else None


def is_behind(obj: Object) -> bool:
    observed = observed_generation(obj)
    return observed is not None and observed < obj["metadata"].get("generation", 0)


def describe_condition(condition: Object) -> Condition:
    status = condition.get("status")
    return {
        "type": shown_text(condition.get("type"), 200),
        "status": status if status in ("True", "False") else "Unknown",
        "reason": shown_text(condition.get("reason"), 200),
        "message": shown_text(condition.get("message")),
        "changed_at": time_in(condition.get("lastTransitionTime")),
    }


def shown_text(value: object, limit: int = _LONGEST_SHOWN) -> str:
    """Return text that the cluster wrote for people, masked and cut to length."""
    if not isinstance(value, str) or not value:
        return ""
    # The dots let the masks recognise the start of a Secret's value where the text is cut.
    text = value if len(value) <= _LONGEST_READ else f"{value[:_LONGEST_READ]}..."
    shown = clip(without_values(text).strip(), 2 * _LONGEST_READ)
    return shown if len(shown) <= limit else f"{shown[: limit - 1]}…"


def time_in(value: object) -> float | None:
    """Return an RFC 3339 time as seconds since the epoch, or None if it is not a usable time."""
    try:
        moment = datetime.fromisoformat(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    if not 2000 < moment.year < 3000:  # Go writes a time that was never set as the year 1.
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
