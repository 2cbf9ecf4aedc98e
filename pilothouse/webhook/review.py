"""Parses AdmissionReview requests, and encodes their responses."""

import base64
import json
from dataclasses import dataclass, field
from typing import Any

import orjson

from pilothouse.handlers.admission import OPERATIONS, AdmissionRequest
from pilothouse.kube.built_in import NAMESPACE
from pilothouse.kube.errors import ApiError
from pilothouse.kube.kind import Kind, Object

# The same limit as controller-runtime's: room for an object and its old version.
MAX_BYTES = 7 * 1024 * 1024
MAX_DEPTH = 250

_VERSIONS = ("admission.k8s.io/v1", "admission.k8s.io/v1beta1")


def bad_request(message: str, code: int = 400) -> ApiError:
    return ApiError(message, code=code, reason="BadRequest" if code == 400 else "")


@dataclass
class Decision:
    refusal: ApiError | None = None
    patch: list[Object] = field(default_factory=list)
    object: Object | None = None  # The object as the defaulters left it.
    warnings: list[str] = field(default_factory=list)
    ignored: ApiError | None = None  # A failure that the failure policy Ignore has let through.


class Review:
    """One AdmissionReview. Even if parsing fails, the answer echoes the version and uid."""

    def __init__(self) -> None:
        self.api_version = _VERSIONS[0]
        self.uid = ""
        self.resource = "", ""  # The API version and plural in the request's URL.

    def parse(self, body: bytes) -> tuple[Kind, AdmissionRequest]:
        try:
            review = orjson.loads(body)
        except orjson.JSONDecodeError as error:
            too_deep = "depth" in error.msg or "recursion" in error.msg
            raise (
                _too_deep() if too_deep else bad_request(f"the body is not JSON: {error.msg}")
            ) from None
        request = _typed(review, "request", dict) if isinstance(review, dict) else None
        if not request:
            raise bad_request("the body is not an AdmissionReview with a request")
        self.uid = _typed(request, "uid", str) or ""
        if (version := review.get("apiVersion") or self.api_version) not in _VERSIONS:
            raise bad_request(f"the review's apiVersion must be {' or '.join(_VERSIONS)}")
        self.api_version = version
        try:
            orjson.dumps([[review]])  # orjson's own limit is 254 levels.
        except TypeError:
            raise _too_deep() from None
        named = _typed(request, "resource", dict) or {}
        self.resource = _api_version(named), _typed(named, "resource", str) or ""
        return _read(request)

    def answer(self, decision: Decision) -> bytes:
        response: Object = {"uid": self.uid, "allowed": decision.refusal is None}
        response["status"] = _status(decision.refusal)
        if decision.warnings:
            response["warnings"] = decision.warnings
        if decision.patch:
            response["patchType"] = "JSONPatch"
            response["patch"] = base64.b64encode(orjson.dumps(decision.patch)).decode()
        review = {"apiVersion": self.api_version, "kind": "AdmissionReview", "response": response}
        # orjson would refuse a lone surrogate in a handler's message, so this uses json.
        return json.dumps(review, default=str).encode()


def _too_deep() -> ApiError:
    return bad_request(f"the object is nested more than {MAX_DEPTH} levels deep")


def _typed(parent: Object, key: str, expected: type) -> Any:
    value = parent.get(key)
    if value is not None and not isinstance(value, expected):
        raise bad_request(f"the review's {key} is not a JSON {_JSON_NAMES[expected]}")
    return value


_JSON_NAMES: dict[type, str] = {dict: "object", list: "array", str: "string", bool: "boolean"}


def _read(request: Object) -> tuple[Kind, AdmissionRequest]:
    operation = _typed(request, "operation", str) or ""
    if operation not in OPERATIONS:
        raise bad_request(f'unknown operation "{operation[:50]}"')
    old = _typed(request, "oldObject", dict)
    obj = old if operation == "DELETE" else _typed(request, "object", dict)
    if obj is None or (operation == "UPDATE" and old is None):
        raise bad_request("there is no content to decode")
    user = _typed(request, "userInfo", dict) or {}
    metadata = _typed(obj, "metadata", dict) or {}
    kind = _kind(request, obj)
    # For a Namespace, the API server puts the object's own name here.
    namespace = None if kind == NAMESPACE else _typed(request, "namespace", str)
    return kind, AdmissionRequest(
        operation=operation,
        object=obj,
        old_object=old,
        name=_typed(request, "name", str) or _typed(metadata, "name", str) or "",
        namespace=namespace or None,
        subresource=_typed(request, "subResource", str) or None,
        user=_typed(user, "username", str) or "",
        groups=tuple(_typed(user, "groups", list) or ()),
        dry_run=_typed(request, "dryRun", bool) or False,
    )


def _kind(request: Object, obj: Object) -> Kind:
    try:
        if not (named := _typed(request, "kind", dict)):
            return Kind.of(obj)
        return Kind(_api_version(named), named.get("kind"))
    except ValueError:
        raise bad_request("the review does not name a group, version and kind") from None


def _api_version(named: Object) -> str:
    return "/".join(filter(None, (_typed(named, "group", str), _typed(named, "version", str))))


def _status(refusal: ApiError | None) -> Object:
    if refusal is None:
        return {"code": 200}
    status = {"status": "Failure", "code": refusal.code, "message": refusal.message}
    extras = {"reason": refusal.reason, "details": refusal.details}
    return status | {key: value for key, value in extras.items() if value}
