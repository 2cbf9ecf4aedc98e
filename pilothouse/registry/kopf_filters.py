"""Describes the filters of a kopf handler, and tells whether two of them exclude each other."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

from pilothouse.handlers.signatures import handler_name
from pilothouse.reports.text import clip

# "old" and "new" are a field's values before and after a change.
Subject = Literal["label", "annotation", "field", "old", "new", "when"]


class Presence(Enum):
    """Stands for `kopf.PRESENT` and `kopf.ABSENT`."""

    PRESENT = "present"
    ABSENT = "absent"


@dataclass(frozen=True)
class KopfFilter:
    subject: Subject
    key: str  # A label's or annotation's key, or a field's path. It is empty for `when`.
    # A value, a `Presence` or a callback, from the operator's code. None accepts any value.
    wanted: object

    @property
    def is_callback(self) -> bool:
        return callable(self.wanted)

    def excludes(self, other: "KopfFilter") -> bool:
        """Return whether it is certain that no value passes both filters."""
        if (self.subject, self.key) != (other.subject, other.key):
            return False
        if self.is_callback or other.is_callback or self.wanted == other.wanted:
            return False
        both = self.wanted, other.wanted
        return Presence.ABSENT in both or not (Presence.PRESENT in both or None in both)

    def __str__(self) -> str:
        if self.subject == "when":
            return f"when {handler_name(self.wanted)}"
        name = f"{self.subject} {self.key}"
        if self.subject == "field" and self.wanted is None:
            return name
        if isinstance(self.wanted, Presence):
            return f"{name} {self.wanted.value}"
        if self.is_callback:
            return f"{name} accepted by {handler_name(self.wanted)}"
        is_text = self.subject in ("label", "annotation") and isinstance(self.wanted, str)
        # Quotes show the difference between 3 and '3', which kopf does not take as equal.
        value = str(self.wanted) if is_text and self.wanted else repr(self.wanted)
        return f"{name}={clip(value, 100)}"
