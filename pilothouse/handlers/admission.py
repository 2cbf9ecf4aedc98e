"""Defines the request that a webhook's handler gets, and the errors with which it refuses."""

import dataclasses
import json
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeAlias

from pilothouse.client.blocking import BlockingClient
from pilothouse.client.client import Client
from pilothouse.kube.errors import ApiError
from pilothouse.kube.kind import Kind, Object, ObjectT

OPERATIONS = ("CREATE", "UPDATE", "DELETE", "CONNECT")


@dataclass(kw_only=True)
class AdmissionRequest(Generic[ObjectT]):
    """One request to a webhook. For a `Resource` class, it is an `AdmissionRequest[ThatClass]`."""

    operation: str  # CREATE, UPDATE, DELETE or CONNECT
    object: ObjectT  # A defaulter edits this. On DELETE, it is the object being deleted.
    old_object: ObjectT | None = None
    name: str = ""  # This is empty while only generateName is set.
    namespace: str | None = None  # None for a cluster-scoped kind.
    user: str = ""
    groups: tuple[str, ...] = ()
    dry_run: bool = False
    warnings: list[str] = field(default_factory=list)
    # For example "status". For "scale" or "exec", `object` is a Scale or the options of the exec.
    subresource: str | None = None

    def warn(self, text: str) -> None:
        """Show the user a warning, whether or not the request is allowed."""
        # The API server drops a warning that holds a control character.
        self.warnings.append(" ".join(str(text).split()))


Webhook: TypeAlias = (
    Callable[[AdmissionRequest[Any], Client], Awaitable[None]]
    | Callable[[AdmissionRequest[Any], BlockingClient], None]
)


class Denied(ApiError):
    """Raise this to refuse a request with a message. The user gets a 403."""

    code = 403
    reason = "Forbidden"


@dataclasses.dataclass(frozen=True)
class FieldError:
    """An error in one field, worded as Kubernetes does: `FieldError.required("spec.size")`."""

    field: str
    reason: str
    message: str = dataclasses.field(repr=False)  # It may quote the field's value.

    @classmethod
    def _of(cls, path: str, reason: str, *parts: str) -> Self:
        return cls(path, reason, ": ".join(filter(None, parts)))

    @classmethod
    def invalid(cls, field: str, value: object, detail: str = "") -> Self:
        return cls._of(field, "FieldValueInvalid", "Invalid value", _quoted(value), detail)

    @classmethod
    def type_invalid(cls, field: str, value: object, detail: str = "") -> Self:
        return cls._of(field, "FieldValueTypeInvalid", "Invalid value", _quoted(value), detail)

    @classmethod
    def required(cls, field: str, detail: str = "") -> Self:
        return cls._of(field, "FieldValueRequired", "Required value", detail)

    @classmethod
    def forbidden(cls, field: str, detail: str = "") -> Self:
        return cls._of(field, "FieldValueForbidden", "Forbidden", detail)

    @classmethod
    def duplicate(cls, field: str, value: object) -> Self:
        return cls._of(field, "FieldValueDuplicate", "Duplicate value", _quoted(value))

    @classmethod
    def not_found(cls, field: str, value: object) -> Self:
        return cls._of(field, "FieldValueNotFound", "Not found", _quoted(value))

    @classmethod
    def not_supported(cls, field: str, value: object, supported: Iterable[object] = ()) -> Self:
        choices = ", ".join(_quoted(str(choice)) for choice in supported)
        detail = choices and f"supported values: {choices}"
        return cls._of(field, "FieldValueNotSupported", "Unsupported value", _quoted(value), detail)

    @classmethod
    def too_long(cls, field: str, limit: int) -> Self:
        detail = f"may not be more than {_counted(limit, 'byte')}"
        return cls._of(field, "FieldValueTooLong", "Too long", detail)

    @classmethod
    def too_many(cls, field: str, count: int, limit: int) -> Self:
        detail = f"must have at most {_counted(limit, 'item')}"
        return cls._of(field, "FieldValueTooMany", "Too many", str(count), detail)

    @classmethod
    def internal(cls, field: str, detail: str) -> Self:
        return cls._of(field, "InternalError", "Internal error", detail)

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True, default=str)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


class Invalid(ApiError):
    """Raise this to refuse a request for errors in its fields. The user gets a 422."""

    code = 422
    reason = "Invalid"

    def __init__(self, errors: Iterable[FieldError]) -> None:
        self.errors = [errors] if isinstance(errors, FieldError) else list(errors)
        if not self.errors or not all(isinstance(error, FieldError) for error in self.errors):
            raise TypeError("Invalid takes a list of FieldError; for plain text, raise Denied")
        lines = list(dict.fromkeys(map(str, self.errors)))
        causes = [{"reason": e.reason, "message": e.message, "field": e.field} for e in self.errors]
        message = lines[0] if len(lines) == 1 else f"[{', '.join(lines)}]"
        super().__init__(message, details={"causes": causes})

    def about(self, kind: Kind, name: str) -> ApiError:
        """Return a copy of this error that names the object, as the API server's errors do."""
        qualified = f"{kind.kind}.{kind.group}" if kind.group else kind.kind
        details: Object = {"group": kind.group, "kind": kind.kind, "name": name, **self.details}
        message = f'{qualified} "{name}" is invalid: {self.message}'
        return ApiError(message, code=self.code, reason=self.reason, details=details)
