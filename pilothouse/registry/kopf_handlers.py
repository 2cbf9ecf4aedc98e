"""Groups a kopf operator's handlers into controllers and webhook paths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from urllib.parse import quote

from pilothouse.cache.scope import Scope
from pilothouse.kube.kind import Kind, likely_plural
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.registry.controllers import watched_kind
from pilothouse.registry.kopf_filters import KopfFilter
from pilothouse.registry.registrations import Source
from pilothouse.reports.grouping import group_by
from pilothouse.reports.snapshot import (
    ControllerInfo,
    HandlerInfo,
    KopfHandlerInfo,
    WebhookInfo,
    WebhookType,
)
from pilothouse.reports.text import clip

ADMISSION: dict[str, WebhookType] = {"mutate": "mutating", "validate": "validating"}
_UNKNOWN: list[Kind | None] = [None]


@dataclass(frozen=True)
class KopfHandler:
    id: str
    type: str  # The name of the decorator, such as "create".
    function: Callable[..., object]
    source: Source
    resource: KindPattern
    # False if the handler selects kinds by a category, a callback or `kopf.EVERYTHING`.
    is_specific: bool
    takes: Callable[[Any], bool]  # Returns whether the handler applies to a given kopf resource.
    conditions: Sequence[KopfFilter]  # The handler's filters.
    operations: Sequence[str] = ()
    subresource: str = ""
    fails_open: bool = False
    original: Any = field(default=None, compare=False, repr=False)  # kopf's own handler object.

    @property
    def filters(self) -> str:
        return clip(", ".join(map(str, self.conditions)), 500)

    def describe(self) -> KopfHandlerInfo:
        file, line = self.source.call["file"], self.source.call["line"]
        return {
            "id": self.id,
            "type": self.type,
            "file": file,
            "line": line,
            "filters": self.filters,
        }


class KopfOperator(NamedTuple):
    registry: Any  # kopf's `OperatorRegistry`.
    handlers: Sequence[KopfHandler]  # The handlers that existed when the operator was loaded.


class PlannedKind(NamedTuple):
    """The kopf handlers of one kind, which are shown as one controller."""

    name: str
    resource: KindPattern
    handlers: list[KopfHandler]

    def describe(self, kind: Kind | None = None) -> ControllerInfo:
        return {
            "key": self.name,
            "name": self.name,
            "api_version": kind.api_version if kind else "",
            "kind": kind.kind if kind else "",
            "source": str(self.handlers[0].source),
            "handler": ", ".join(dict.fromkeys(each.id for each in self.handlers)),
            "handlers": [each.describe() for each in self.handlers],
            "watches": [watched_kind("kind", kind, Scope())] if kind else [],
            "workers": 0,
            "timeout": None,
            "period": None,
            "state": "offline",
            "detail": "",
            "when": "",
            "mappers": [],
            "where": "",
        }


def plan_kinds(handlers: Sequence[KopfHandler], taken: Sequence[str]) -> list[PlannedKind]:
    """Group the handlers by kind, and name each group after its plural. It needs no cluster."""
    planned: list[PlannedKind] = []
    for handler in (each for each in handlers if each.type not in ADMISSION):
        if same := next((p for p in planned if _are_same(p.resource, handler.resource)), None):
            same.handlers.append(handler)
        else:
            names = [*taken, *(each.name for each in planned)]
            planned.append(
                PlannedKind(free_name(handler.resource, names), handler.resource, [handler])
            )
    return planned


def free_name(resource: KindPattern, taken: Sequence[str]) -> str:
    """Return a controller name for the kind that is not in `taken`."""
    plural = plural_of(resource)
    choices = plural, str(KindPattern(plural, resource.group)), str(replace(resource, name=plural))
    return next((each for each in choices if each not in taken), f"{choices[-1]}-kopf")


def plural_of(resource: KindPattern) -> str:
    name = resource.name
    if name[:1].isupper() and name.isalnum() and name.isascii():
        return likely_plural(Kind("v1", name))
    return name.lower()


def _are_same(one: KindPattern, other: KindPattern) -> bool:
    parts = (one.group, other.group), (one.version, other.version)
    may_agree = all(None in two or two[0] == two[1] for two in parts)
    return may_agree and plural_of(one) == plural_of(other)


def webhook_path(handler_id: str) -> str:
    return f"/{quote(handler_id)}"


def plan_paths(
    handlers: Sequence[KopfHandler], kinds_of: Callable[[KopfHandler], list[Kind]] = lambda _: []
) -> list[WebhookInfo]:
    admitting = (each for each in handlers if each.type in ADMISSION)
    return [
        {
            "path": webhook_path(handler_id),
            "type": ADMISSION[alike[0].type],
            "handlers": [
                _describe_webhook(h, kind) for h in alike for kind in kinds_of(h) or _UNKNOWN
            ],
        }
        for handler_id, alike in group_by(admitting, lambda each: each.id).items()
    ]


def _describe_webhook(handler: KopfHandler, kind: Kind | None) -> HandlerInfo:
    return {
        "name": handler.id,
        "api_version": kind.api_version if kind else "",
        "kind": kind.kind if kind else str(handler.resource),
        "operations": list(handler.operations),
        "failure_policy": "Ignore" if handler.fails_open else "Fail",
        "source": str(handler.source),
        "subresource": handler.subresource,
        "part": None,
        "converts_to": "",
    }
