"""Decides which of the registered conversions are served, and reports their conflicts."""

from collections.abc import Sequence

from pilothouse.handlers.signatures import handler_name
from pilothouse.kube.kind import group_kind
from pilothouse.registry.registrations import ConversionRegistration
from pilothouse.registry.repeats import duplicates, group_equal
from pilothouse.reports.grouping import group_by
from pilothouse.reports.records import CONVERT
from pilothouse.reports.snapshot import Conflict, HandlerInfo, WebhookInfo

CONVERT_PATH = "/convert"


def plan_conversions(
    registrations: Sequence[ConversionRegistration],
) -> tuple[list[ConversionRegistration], list[Conflict]]:
    """Return the conversions to serve, and their conflicts.

    A kind's first conversion sets its hub. For each other version, the first conversion to that hub
    is served.
    """
    planned: list[ConversionRegistration] = []
    conflicts: list[Conflict] = []
    for of_kind in group_by(registrations, lambda r: group_kind(r.hub)).values():
        first = of_kind[0]
        if to_other_hubs := [each for each in of_kind if each.hub != first.hub]:
            conflicts.append(_two_hubs(first, to_other_hubs))
        to_hub = (each for each in of_kind if each.hub == first.hub)
        for of_pair in group_by(to_hub, lambda r: r.old).values():
            repeats, *others = group_equal(of_pair)
            planned.append(repeats[0])
            conflicts += duplicates("conversion", repeats, _subject(repeats[0]))
            if others:
                conflicts.append(_clash(repeats[0], [other for other, *_ in others]))
    return planned, conflicts


def describe_conversions(conversions: Sequence[ConversionRegistration]) -> WebhookInfo:
    handlers: list[HandlerInfo] = [
        {
            "name": handler_name(function),
            "api_version": origin.api_version,
            "kind": origin.kind,
            "operations": [CONVERT],
            "failure_policy": "Fail",
            "source": str(each.source),
            "subresource": "",
            "part": None,
            "converts_to": target.api_version,
        }
        for each in conversions
        for function, origin, target in (
            (each.up, each.old, each.hub),
            (each.down, each.hub, each.old),
        )
    ]
    return {"path": CONVERT_PATH, "type": "conversion", "handlers": handlers}


def _pair(conversion: ConversionRegistration) -> str:
    return f"{conversion.old.version} and {conversion.hub.version}"


def _subject(conversion: ConversionRegistration) -> str:
    return f"{conversion.hub.kind}.{conversion.hub.group} {_pair(conversion)}"


def _clash(first: ConversionRegistration, others: list[ConversionRegistration]) -> Conflict:
    return {
        "code": "conversion-clash",
        "severity": "error",
        "subject": _subject(first),
        "claimants": [r.source.claimant(r.name, serving=r is first) for r in (first, *others)],
        "message": f"{len(others) + 1} different conversions of {first.hub.kind} are "
        f"registered between {_pair(first)}. Only the first runs.",
        "fix": "Keep one conversion for each version.",
    }


def _two_hubs(first: ConversionRegistration, others: list[ConversionRegistration]) -> Conflict:
    hubs = " and ".join(dict.fromkeys(each.hub.version for each in (first, *others)))
    return {
        "code": "conversion-clash",
        "severity": "error",
        "subject": f"{first.hub.kind}.{first.hub.group}",
        "claimants": [r.source.claimant(_pair(r), serving=r is first) for r in (first, *others)],
        "message": f"{first.hub.kind} has the hubs {hubs}, but only one version can be stored. "
        f"Only the conversions to {first.hub.version} run.",
        "fix": "Convert every version to the same hub.",
    }
