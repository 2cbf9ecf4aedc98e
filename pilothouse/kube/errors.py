"""The errors that API calls raise, and the delays before a retry."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

from pilothouse.kube.kind import Kind, Object, label
from pilothouse.masking.refusals import remember_refusal, without_values


class ApiError(Exception):
    """A request to the API server failed.

    `code`, `reason`, `message` and `details` come from the server's Status object. In `str(error)`,
    the field values that the message quotes are replaced by `***`, so that they stay out of logs,
    tracebacks and history.
    """

    code = 500
    reason = ""

    def __init__(
        self,
        message: str = "",
        *,
        code: int | None = None,
        reason: str | None = None,
        details: Mapping[str, Any] | None = None,
    ) -> None:
        self.message = message
        self.code = self.code if code is None else code
        self.reason = self.reason if reason is None else reason
        self.details: Object = dict(details or {})
        self.retry_after: float | None = None
        super().__init__(without_values(message))


class NotFound(ApiError):
    """The object does not exist (HTTP 404)."""

    code = 404
    reason = "NotFound"

    # The kind, namespace and name of the requested object, if that is what was not found.
    missing: tuple[Kind, str, str] | None = None


class Forbidden(ApiError):
    """The API server denied the request (HTTP 403), usually for lack of an RBAC permission."""

    code = 403
    reason = "Forbidden"


class AlreadyExists(ApiError):
    """An object with this name already exists (HTTP 409)."""

    code = 409
    reason = "AlreadyExists"


class StaleObject(ApiError):
    """The object was changed or replaced after it was read (HTTP 409). Read it and try again."""

    code = 409
    reason = "Conflict"


class FieldConflict(ApiError):
    """An `apply` without force sets a field that another field manager owns (HTTP 409)."""

    code = 409
    reason = "Conflict"


class UnknownKind(ApiError):
    """The cluster does not serve this kind. `except NotFound` does not catch this error."""


class NoStatusSubresource(ApiError):
    """The kind has no `status` subresource to write to."""


class ClusterUnreachable(ApiError):
    """The API server did not answer: the connection failed or timed out, or credentials failed."""

    code = 503
    reason = "ServiceUnavailable"


class AlreadyOwned(Exception):
    """The object exists, and it is not controlled by the given owner."""


class OwnerTerminating(Exception):
    """A child object was not created, because its owner is being deleted."""

    def __init__(self, owner: Object, child: str) -> None:
        super().__init__(f"{child} was not made, because {label(owner)} is being deleted")
        self.owner = owner


class DoesNotFit(ValueError):
    """An object does not match its `Resource` class.

    `faults` maps the path of each invalid field to its problem. If the object is the one being
    reconciled, the run is not retried.
    """

    def __init__(self, obj: Object, class_name: str, faults: Mapping[str, str]) -> None:
        self.obj = obj
        self.faults = dict(faults)
        shown = "; ".join(f"{path}: {fault}" for path, fault in list(faults.items())[:10])
        name = label({"kind": class_name, "metadata": {}, **obj})
        super().__init__(f"{name} does not fit the class {class_name}: {shown}")


class ClientRevoked(Exception):
    """The client may no longer be used: its run timed out, or the manager lost leadership."""


def answered_status(error: ApiError) -> int:
    """Return the HTTP status of the server's answer, or 0 if there was no answer."""
    return 0 if isinstance(error, ClusterUnreachable) else error.code


def error_from(code: int, status: object, objects: Sequence[object] = ()) -> ApiError:
    """Build the error for a failed response. A proxy may have sent any kind of body.

    `objects` are the objects that the request sent. Their values are masked in the error's text.
    """
    error = _error_for(code, status)
    error.args = (without_values(error.message, objects),)
    remember_refusal({"message": error.message, "details": error.details}, objects)
    return error


def _error_for(code: int, status: object) -> ApiError:
    if not isinstance(status, dict) or status.get("kind") != "Status":
        text = status.strip()[:200] if isinstance(status, str) else ""
        return ApiError(f"HTTP {code}: {text}" if text else f"HTTP {code}", code=code)
    details = status.get("details") or {}
    reason = status.get("reason") or ""
    error: type[ApiError] = {403: Forbidden, 404: NotFound, 409: StaleObject}.get(code, ApiError)
    if reason == "AlreadyExists":
        error = AlreadyExists
    elif any(c.get("reason") == "FieldManagerConflict" for c in details.get("causes") or ()):
        error = FieldConflict
    return error(status.get("message") or f"HTTP {code}", code=code, reason=reason, details=details)


def backoff(failures: int, first: float, longest: float) -> float:
    """Return the delay after `failures` failures in a row. It doubles from `first` to `longest`."""
    return min(first * 2.0 ** min(failures - 1, 60), longest)


def retry_delay(error: Exception, failures: int) -> float:
    """Return a retry delay with jitter: up to 4 s, or up to 30 s if the server is struggling."""
    struggling = (
        isinstance(error, ApiError)
        and type(error) is ApiError
        and (error.code == 429 or error.code >= 500)
    )
    delay = backoff(failures, 0.1, 30 if struggling else 4) * random.uniform(1, 1.25)
    return max(delay, getattr(error, "retry_after", None) or 0)
