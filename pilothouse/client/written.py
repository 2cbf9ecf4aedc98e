"""A write that the API server has accepted, as the detectors see it."""

from dataclasses import dataclass

from pilothouse.kube.calls import Call
from pilothouse.kube.diff import Path
from pilothouse.kube.discovery import Resource
from pilothouse.kube.kind import Key, Kind, Object
from pilothouse.kube.unstored import Style


@dataclass(slots=True)
class Written:
    """`sent` and `stored` hold values, and are the handler's to change. Nothing may keep them."""

    resource: Resource
    key: Key
    style: Style
    is_status: bool  # sent to that subresource
    sent: Object
    stored: Object  # a deletion may be answered with a Status instead
    changed: list[Path] | None  # None if that is unknown
    warnings: list[str]
    is_creation: bool
    is_deletion: bool

    @property
    def target(self) -> tuple[Kind, Key]:
        return self.resource.kind, self.key

    @property
    def uid(self) -> str:
        about = self.stored.get("details" if self.stored.get("kind") == "Status" else "metadata")
        return str((about or {}).get("uid", ""))


def style_of(method: str, content_type: str) -> Style:
    if method != "PATCH":
        return Style.REPLACE
    return Style.MERGE if content_type.startswith("application/merge-patch") else Style.APPLY


def unsent(resource: Resource, key: Key, body: Object, stored: Object) -> Written:
    """For an apply that was skipped, as it would have changed nothing."""
    return Written(resource, key, Style.APPLY, False, body, stored, [], [], False, False)


def passed_on(
    call: Call,
    content_type: str,
    sent: Object,
    answer: Object,
    status: int,
    changed: list[Path] | None,
    warnings: list[str],
) -> Written | None:
    """For a request that was sent as it came. None unless it stored or deleted one object."""
    is_deletion = call.method == "DELETE"
    name = call.name or (answer.get("metadata") or {}).get("name")
    is_whole = answer.get("kind") == call.resource.kind.kind and call.subresource in ("", "status")
    if not (call.writes and 200 <= status < 300 and name and (is_whole or is_deletion)):
        return None
    return Written(
        call.resource,
        (call.namespace, name),
        style_of(call.method, content_type),
        is_status=call.subresource == "status",
        sent=sent,
        stored=answer,
        changed=changed,
        warnings=warnings,
        is_creation=status == 201,
        is_deletion=is_deletion,
    )
