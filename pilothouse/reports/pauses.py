"""Decides whether a pause covers an object, for the manager and for the dashboard alike."""

import time
from dataclasses import dataclass, field

# A standby that last read the pauses more than this many seconds ago rereads them before it leads.
PAUSES_TRUSTED_FOR = 600


@dataclass(frozen=True)
class PauseScope:
    """A pause of a whole controller, of one namespace, or of one object.

    Times are seconds since the epoch.
    """

    id: int
    controller: str
    namespace: str = ""
    name: str = ""
    expires_at: float | None = None
    since: float | None = field(default=None, compare=False)
    is_canary: bool = False  # A canary's pause lets the counted objects finish their change.

    def covers(self, namespace: str, name: str, at: float | None = None) -> bool:
        """Return whether the pause holds this object at the given time, which defaults to now."""
        if self.has_expired(at):
            return False
        if self.name:
            # A pause may be set before anyone knows whether the kind has namespaces. So the
            # namespaces are compared only if the pause and the object both have one.
            is_elsewhere = self.namespace and namespace and self.namespace != namespace
            return self.name == name and not is_elsewhere
        return self.namespace in ("", namespace)

    def has_expired(self, at: float | None = None) -> bool:
        """Return whether the pause is over at the given time, which defaults to now."""
        if self.expires_at is None:
            return False
        return self.expires_at <= (time.time() if at is None else at)
