"""What a pause covers."""

from dataclasses import dataclass, field

# A standby that last heard of the pauses longer ago than this reads them again before it leads.
PAUSES_TRUSTED_FOR = 600


@dataclass(frozen=True)
class PauseScope:
    """A controller; with a namespace, that part of it; with a name, that one object."""

    id: int
    controller: str
    namespace: str = ""
    name: str = ""
    expires_at: float | None = None  # seconds since the epoch
    since: float | None = field(default=None, compare=False)  # likewise

    def covers(self, namespace: str, name: str) -> bool:
        if self.name:
            return (self.namespace, self.name) == (namespace, name)
        return self.namespace in ("", namespace)
