"""Tracks when an object last showed progress in its status or finalizers."""

import re
from collections import deque

import orjson

from pilothouse.diagnosis.values import read_value
from pilothouse.kube.conditions import as_map
from pilothouse.kube.kind import Object

_STATES_KEPT = 16
# A long word with both letters and digits is a request id or a generated name, and not a count.
RANDOM_WORD = re.compile(rb"\b(?=[\w-]{8})(?=[\w-]{0,64}\d)(?=[\w-]{0,64}[a-zA-Z])[\w-]{8,64}\b")


class Stall:
    """Tracks one object, which shows progress when it reaches a state that is new for it.

    Current times and random ids are left out of the state, so a heartbeat is not progress.
    """

    __slots__ = ("_states", "since")

    def __init__(self, since: float) -> None:
        self.since = since  # When the object last showed progress.
        self._states: deque[int] = deque(maxlen=_STATES_KEPT)

    def note(self, obj: Object, now: float, waiting_for: str = "") -> None:
        """Record the object's current state. `waiting_for` counts as a part of that state."""
        metadata = obj["metadata"]
        # kopf can be set to count its retries in `status.kopf`.
        status = {k: v for k, v in as_map(obj.get("status")).items() if k != "kopf"}
        state = orjson.dumps([status, metadata.get("finalizers"), ascii(waiting_for)])
        digest = read_value(state, now, ignored=RANDOM_WORD).digest
        if digest not in self._states:
            if self._states:
                self.since = now
            self._states.append(digest)
