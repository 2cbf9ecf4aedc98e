"""A kopf operator's handlers, and the controllers, webhook paths and conflicts that they make."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple
from urllib.parse import quote

from pilothouse.kube.kind import Kind, likely_plural
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.registry.registrations import Source
from pilothouse.registry.repeats import group_by
from pilothouse.reports.snapshot import (
    Conflict,
    ControllerInfo,
    HandlerInfo,
    KopfHandlerInfo,
    WebhookInfo,
    WebhookType,
)

ADMISSION: dict[str, WebhookType] = {"mutate": "mutating", "validate": "validating"}
_UNKNOWN: list[Kind | None] = [None]
# kopf keeps track of a handler by its id, for each of these occasions.
_OCCASIONS = {
    "create": {"create"},
    "update": {"update"},
    "delete": {"delete"},
    "resume": {"resume", "update"},
    "field": {"create", "update", "delete"},
    "timer": {"background"},
    "daemon": {"background"},
}


@dataclass(frozen=True)
class KopfHandler:
    id: str
    type: str  # the decorator's name
    function: Callable[..., object]
    source: Source
    resource: KindPattern
    is_specific: bool  # False for a category, a callback or EVERYTHING
    takes: Callable[[Any], bool]  # whether it is for one of kopf's resources
    filters: str
    exact: Mapping[str, str]  # the values that its filters demand, by label, annotation or field
    operations: Sequence[str] = ()
    subresource: str = ""
    fails_open: bool = False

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
    registry: Any  # kopf's own
    handlers: Sequence[KopfHandler]  # as they were when it was loaded
    self_started: Future[str] | None = None  # gets the refusal, if the operator starts kopf itself


class PlannedKind(NamedTuple):
    """The handlers that name a kind in the same way."""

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
            "watches": [
                {
                    "relation": "kind",
                    "api_version": each.api_version,
                    "kind": each.kind,
                    "labels": "",
                    "fields": "",
                    "metadata_only": False,
                }
                for each in filter(None, [kind])
            ],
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
    """Each is named after its plural, as far as that can be told with no cluster."""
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
    plural = _plural(resource)
    choices = plural, str(KindPattern(plural, resource.group)), str(replace(resource, name=plural))
    return next((each for each in choices if each not in taken), f"{choices[-1]}-kopf")


def _plural(resource: KindPattern) -> str:
    name = resource.name
    if name[:1].isupper() and name.isalnum() and name.isascii():
        return likely_plural(Kind("v1", name))
    return name.lower()


def _are_same(one: KindPattern, other: KindPattern) -> bool:
    parts = (one.group, other.group), (one.version, other.version)
    return _plural(one) == _plural(other) and all(None in two or two[0] == two[1] for two in parts)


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
            "handlers": [_admitter(h, kind) for h in alike for kind in kinds_of(h) or _UNKNOWN],
        }
        for handler_id, alike in group_by(admitting, lambda each: each.id).items()
    ]


def _admitter(handler: KopfHandler, kind: Kind | None) -> HandlerInfo:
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


def duplicate_handlers(handlers: Sequence[KopfHandler]) -> Iterator[Conflict]:
    for planned in plan_kinds(handlers, ()):
        for handler_id, alike in group_by(planned.handlers, lambda each: each.id).items():
            pairs = [pair for pair in combinations(alike, 2) if _collide(*pair)]
            if not pairs:
                continue
            involved = [each for each in alike if any(each in pair for pair in pairs)]
            yield {
                "code": "duplicate-handler",
                "severity": "error",
                "subject": f"{handler_id} of {planned.name}",
                "claimants": [
                    each.source.claimant(handler_id, serving=all(each is not b for _, b in pairs))
                    for each in involved
                ],
                "message": f"{len(involved)} different handlers of {planned.name} have the id "
                f"{handler_id}. When more than one is due, kopf calls only the first, and says "
                "nothing.",
                "fix": "Rename one of the functions, or give its decorator an `id=` of its own.",
            }


def _collide(one: KopfHandler, other: KopfHandler) -> bool:
    shared = _OCCASIONS.get(one.type, set()) & _OCCASIONS.get(other.type, set())
    are_apart = any(other.exact.get(name, value) != value for name, value in one.exact.items())
    return bool(shared) and one.function is not other.function and not are_apart
