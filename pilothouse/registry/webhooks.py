"""Which handlers each webhook path serves, given all that were registered."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pilothouse.registry.registrations import WebhookRegistration, default_path
from pilothouse.registry.repeats import duplicate, group_by, group_equal
from pilothouse.reports.snapshot import Conflict, WebhookInfo, WebhookType

_NOUNS: dict[WebhookType, str] = {"mutating": "defaulter", "validating": "validator"}


@dataclass(frozen=True)
class WebhookPath:
    path: str
    type: WebhookType
    handlers: tuple[WebhookRegistration, ...]

    def describe(self) -> WebhookInfo:
        return {
            "path": self.path,
            "type": self.type,
            "handlers": [
                {
                    "name": handler.name,
                    "api_version": handler.kind.api_version,
                    "kind": handler.kind.kind,
                    "operations": list(handler.operations),
                    "failure_policy": handler.routing.failure_policy,
                    "source": str(handler.source),
                }
                for handler in self.handlers
            ],
        }


def plan_webhooks(
    registrations: Sequence[WebhookRegistration],
) -> tuple[list[WebhookPath], list[Conflict]]:
    placed, conflicts = _separate_types(registrations)
    paths = []
    for path, claimants in group_by(placed, lambda r: r.path).items():
        groups = group_equal(claimants)
        served = WebhookPath(path, claimants[0].type, tuple(group[0] for group in groups))
        paths.append(served)
        conflicts += (_duplicate(group) for group in groups if len(group) > 1)
        conflicts += _shared(served)
    return paths, conflicts


def _separate_types(
    registrations: Sequence[WebhookRegistration],
) -> tuple[list[WebhookRegistration], list[Conflict]]:
    """A path keeps the type first registered there. Handlers of the other type get a new path."""
    owners = {r.path: r for r in reversed(registrations)}
    placed: list[WebhookRegistration] = []
    moved: dict[str, list[WebhookRegistration]] = {}
    for registration in registrations:
        wanted = registration.path
        if owners[wanted].type != registration.type:
            path = default_path(registration.type, registration.kind)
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


def _duplicate(repeats: list[WebhookRegistration]) -> Conflict:
    first = repeats[0]
    text = (
        f"The {_NOUNS[first.type]} {first.name} is registered {len(repeats)} times for "
        f"{first.kind.kind} with the same options. It runs once for each request."
    )
    return duplicate("duplicate-webhook", first.path, first.name, repeats, text)


def _shared(served: WebhookPath) -> Iterator[Conflict]:
    if len(served.handlers) == 1:
        return
    effect = (
        "each sees what the one before made" if served.type == "mutating" else "each must allow"
    )
    yield {
        "code": "shared-webhook-path",
        "severity": "warning",
        "subject": served.path,
        "claimants": [r.source.claimant(r.name, serving=True) for r in served.handlers],
        "message": f"{len(served.handlers)} different {_NOUNS[served.type]}s share {served.path}. "
        f"All run, in this order, for their own kinds and operations, and {effect}.",
        "fix": "If that is meant, nothing is lost. To clear this, give each its own `path`, or "
        "call them all from one handler.",
    }
