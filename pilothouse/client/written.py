"""Describes a write that the API server has accepted, for the detectors that diagnose problems."""

from dataclasses import dataclass
from typing import Self

from pilothouse.client.api_request import MERGE_PATCH, ApiRequest
from pilothouse.kube.diff import Path
from pilothouse.kube.discovery import APIResource
from pilothouse.kube.kind import Key, Kind, Object
from pilothouse.kube.stored_differences import WriteStyle


@dataclass(slots=True)
class Written:
    """One accepted write to one object.

    Do not keep `sent` or `stored`. They hold the values of fields, and the handler may change them.
    """

    resource: APIResource
    key: Key
    style: WriteStyle
    is_status: bool  # Whether it was sent to the status subresource.
    sent: Object  # Empty for a JSON Patch, and for a body that is not JSON.
    stored: Object  # The answer to a deletion may be a Status instead of the object.
    changed: list[Path] | None  # None for a creation, and if the changed fields are not known.
    warnings: list[str]
    is_creation: bool
    is_deletion: bool

    @classmethod
    def of(
        cls,
        request: ApiRequest,
        stored: Object,
        changed: list[Path] | None,
        warnings: list[str],
        status: int = 200,
    ) -> Self:
        style, metadata = WriteStyle.REPLACE, stored.get("metadata") or {}
        if request.method == "PATCH":
            is_merge = request.content_type.startswith(MERGE_PATCH)
            style = WriteStyle.MERGE if is_merge else WriteStyle.APPLY
        return cls(
            request.resource,
            (metadata.get("namespace", request.namespace), metadata.get("name", request.name)),
            style,
            is_status=request.subresource == "status",
            sent=request.sent,
            stored=stored,
            changed=changed,
            warnings=warnings,
            is_creation=status == 201,
            is_deletion=request.method == "DELETE",
        )

    @property
    def target(self) -> tuple[Kind, Key]:
        return self.resource.kind, self.key

    @property
    def uid(self) -> str:
        about = self.stored.get("details" if self.stored.get("kind") == "Status" else "metadata")
        return str((about or {}).get("uid", ""))
