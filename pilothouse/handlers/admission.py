"""What a webhook's handler is given."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from pilothouse.client.blocking import BlockingClient
from pilothouse.client.client import Client
from pilothouse.kube.kind import Object

OPERATIONS = ("CREATE", "UPDATE", "DELETE", "CONNECT")


@dataclass(kw_only=True)
class AdmissionRequest:
    operation: str  # CREATE, UPDATE, DELETE or CONNECT
    object: Object  # a defaulter edits it; on DELETE, the object being deleted
    old_object: Object | None = None
    name: str = ""  # empty while only generateName is set
    namespace: str | None = None
    user: str = ""
    groups: tuple[str, ...] = ()
    dry_run: bool = False
    warnings: list[str] = field(default_factory=list)

    def warn(self, text: str) -> None:
        """Show the user a warning, whether or not the request is allowed."""
        # The API server drops a warning that holds a control character.
        self.warnings.append(" ".join(str(text).split()))


Webhook: TypeAlias = (
    Callable[[AdmissionRequest, Client], Awaitable[None]]
    | Callable[[AdmissionRequest, BlockingClient], None]
)
