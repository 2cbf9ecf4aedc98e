"""Decides which handlers each webhook path serves, and reports their conflicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from pilothouse.handlers.admission import OPERATIONS
from pilothouse.registry.conversions import CONVERT_PATH
from pilothouse.registry.registrations import (
    ConversionRegistration,
    WebhookRegistration,
    default_path,
)
from pilothouse.registry.repeats import distinct, duplicates
from pilothouse.reports.grouping import group_by
from pilothouse.reports.snapshot import Conflict, HandlerInfo, WebhookInfo, WebhookType

_NOUNS: dict[WebhookType, str] = {"mutating": "defaulter", "validating": "validator"}


@dataclass(frozen=True)
class WebhookPath:
    path: str
    type: WebhookType
    handlers: tuple[WebhookRegistration, ...]

    def parts(self) -> list[tuple[WebhookRegistration, ...]]:
        """Split the handlers wherever their selectors, timeouts or failure policies differ."""
        return [tuple(part) for _, part in groupby(self.handlers, lambda each: each.routing)]

    def describe(self) -> WebhookInfo:
        parts = self.parts()
        handlers = [
            _describe(handler, number if len(parts) > 1 else None)
            for number, part in enumerate(parts, start=1)
            for handler in part
        ]
        return {"path": self.path, "type": self.type, "handlers": handlers}


def _describe(handler: WebhookRegistration, part: int | None) -> HandlerInfo:
    return {
        "name": handler.name,
        "api_version": handler.kind.api_version,
        "kind": handler.kind.kind,
        "operations": list(handler.operations),
        "failure_policy": handler.routing.failure_policy,
        "source": str(handler.source),
        "subresource": handler.subresource,
        "part": part,
        "converts_to": "",
    }


def plan_webhooks(
    registrations: Sequence[WebhookRegistration], conversions: Sequence[ConversionRegistration]
) -> tuple[list[WebhookPath], list[Conflict]]:
    displaced = [r for r in registrations if conversions and r.path == CONVERT_PATH]
    placed, conflicts = _separate_types(
        [_at_default_path(r) if r in displaced else r for r in registrations]
    )
    if displaced:
        conflicts.append(_conversion_path_clash(conversions[0], displaced))
    paths = []
    for path, claimants in group_by(placed, lambda r: r.path).items():
        served = WebhookPath(path, claimants[0].type, tuple(distinct(claimants)))
        paths.append(served)
        conflicts += duplicates("webhook", claimants, path)
        conflicts += _shared_path(served)
        conflicts += _connects_without_subresource(served)
    return paths, conflicts


def _at_default_path(r: WebhookRegistration) -> WebhookRegistration:
    return replace(r, path=default_path(r.type, r.kind, r.subresource))


def _conversion_path_clash(
    conversion: ConversionRegistration, moved: list[WebhookRegistration]
) -> Conflict:
    instead = ", ".join(dict.fromkeys(_at_default_path(r).path for r in moved))
    return {
        "code": "webhook-path-clash",
        "severity": "error",
        "subject": CONVERT_PATH,
        "claimants": [
            conversion.source.claimant("conversion", serving=True),
            *(r.source.claimant(r.name, serving=True) for r in moved),
        ],
        "message": f"Conversions are served at {CONVERT_PATH}, so the {_NOUNS[moved[0].type]} "
        f"that claims it is served at {instead}.",
        "fix": "Give it another path, or leave out `path`.",
    }


def _separate_types(
    registrations: Sequence[WebhookRegistration],
) -> tuple[list[WebhookRegistration], list[Conflict]]:
    """Resolve the paths that both a defaulter and a validator claim.

    The type that claimed a path first keeps it. The other type's handlers move to their default
    paths.
    """
    owners = {r.path: r for r in reversed(registrations)}
    placed: list[WebhookRegistration] = []
    moved: dict[str, list[WebhookRegistration]] = {}
    for registration in registrations:
        wanted = registration.path
        if owners[wanted].type != registration.type:
            path = default_path(registration.type, registration.kind, registration.subresource)
            while owners.setdefault(path, registration).type != registration.type:
                path += f"-{registration.type}"
            registration = replace(registration, path=path)
            moved.setdefault(wanted, []).append(registration)
        placed.append(registration)
    return placed, [_clash(owners[path], others) for path, others in moved.items()]


def _clash(first: WebhookRegistration, moved: list[WebhookRegistration]) -> Conflict:
    instead = ", ".join(dict.fromkeys(r.path for r in moved))
    kept, other = _NOUNS[first.type], _NOUNS[moved[0].type]
    return {
        "code": "webhook-path-clash",
        "severity": "error",
        "subject": first.path,
        "claimants": [r.source.claimant(r.name, serving=True) for r in (first, *moved)],
        "message": f"A {kept} and a {other} both claim {first.path}. The {kept} came first and is "
        f"served there; the {other} is served at {instead}. A configuration that expects the "
        f"{other} at {first.path} does not reach it.",
        "fix": f"Give the {other} a path of its own, or leave out `path`.",
    }


def _shared_path(served: WebhookPath) -> Iterator[Conflict]:
    functions = len(distinct(each.handler for each in served.handlers))
    calls = [(r.kind, r.subresource, op) for r in served.handlers for op in r.operations]
    if functions == 1 and len(set(calls)) == len(calls):
        return
    noun, first = _NOUNS[served.type], served.handlers[0]
    effect = (
        "each sees what the one before made" if served.type == "mutating" else "each must allow"
    )
    yield {
        "code": "shared-webhook-path",
        "severity": "warning",
        "subject": served.path,
        "claimants": [r.source.claimant(r.name, serving=True) for r in served.handlers],
        "message": f"{functions} different {noun}s share {served.path}. "
        f"All run, in this order, for their own kinds and operations, and {effect}."
        if functions > 1
        else f"The {noun} {first.name} is registered at {served.path} with several sets of "
        "options. A request that matches more than one runs it more than once.",
        "fix": "Sharing a path does no harm if you intend it. To end the conflict, give each "
        "registration its own `path`, or call all the functions from one handler.",
    }


def _connects_without_subresource(served: WebhookPath) -> Iterator[Conflict]:
    for each in served.handlers:
        asks_for_it = "CONNECT" in each.operations and each.operations != OPERATIONS
        # A hand-written configuration can send a kind such as PodExecOptions.
        if asks_for_it and not each.subresource and not each.kind.kind.endswith("Options"):
            yield {
                "code": "connect-without-subresource",
                "severity": "warning",
                "subject": served.path,
                "claimants": [each.source.claimant(each.name, serving=True)],
                "message": f"{each.name} asks for CONNECT on {each.kind.kind} itself, which no "
                "request ever is, so it guards no connection.",
                "fix": 'Name what is connected to, as in `subresource="exec"`.',
            }
