"""Builds the history record of one admission request."""

from pilothouse.client.journal import bounded_paths
from pilothouse.handlers.admission import AdmissionRequest
from pilothouse.kube.diff import changed_paths
from pilothouse.kube.kind import Kind
from pilothouse.masking.masks import mask
from pilothouse.reports.records import UNANSWERED, AdmissionRecord
from pilothouse.reports.text import clip
from pilothouse.webhook.review import Decision

_MAX_WARNINGS = 20


def record_of(
    path: str,
    kind: Kind,
    request: AdmissionRequest,
    decision: Decision,
    started_at: float,
    duration: float,
) -> AdmissionRecord:
    error = decision.ignored if decision.refusal is None else decision.refusal
    patched = changed_paths(request.object, decision.object or {}) if decision.patch else []
    paths, omitted = bounded_paths(patched)
    return {
        "type": "admission",
        "path": path,
        "operation": request.operation,
        "api_version": clip(kind.api_version, 253),
        "kind": clip(kind.kind, 63),
        # Admission runs before validation, so a name may have any length.
        "namespace": clip(request.namespace or "", 63),
        "name": clip(request.name, 253),
        "subresource": clip(request.subresource or "", 63),
        "uid": clip(str((request.object.get("metadata") or {}).get("uid") or ""), 63),
        "user": clip(request.user, 253),
        "dry_run": request.dry_run,
        "started_at": started_at,
        "duration_ms": round(duration * 1000, 3),
        "allowed": decision.refusal is None,
        "code": 200 if error is None else int(error.code),
        "message": "" if error is None else clip(mask(str(error))),
        "paths": paths,
        "paths_omitted": omitted,
        "warnings": [clip(mask(warning), 500) for warning in decision.warnings[:_MAX_WARNINGS]],
        "part": None,
        "parts": None,
        "denied": False,
        "trace_id": None,
    }


def unanswered(record: AdmissionRecord, fail_open: bool) -> AdmissionRecord:
    """Change a record to say that the answer came too late to have any effect."""
    policy = "Ignore, lets it through unchecked" if fail_open else "Fail, refuses it"
    return record | {
        "allowed": fail_open,
        "code": UNANSWERED,
        "message": "The API server hung up before the answer, so what became of the request is "
        f"unknown. The webhook's failure policy, {policy}.",
        "paths": [],
        "paths_omitted": 0,
        "warnings": [],
    }
