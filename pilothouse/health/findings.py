"""Turns degraded objects into findings, one for each cause.

It also turns other detectors' findings into problems of the objects that they list.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pilothouse.client.permissions import missing_permission
from pilothouse.diagnosis.thresholds import LASTING
from pilothouse.health.judged_kinds import JudgedObjects, Unhealthy
from pilothouse.health.problems import Address, Named, Problem, address_of
from pilothouse.health.tracker import Tracker
from pilothouse.kube.kind import Key, Kind
from pilothouse.reports.findings import Finding, FindingCode, ObjectGroup, finding, with_groups
from pilothouse.reports.grouping import group_by
from pilothouse.reports.text import object_key
from pilothouse.reports.wording import named

# These findings say that something is wrong with each object that they list.
_ABOUT_OBJECTS = (
    "field-fight",
    "growing-children",
    "hot-loop",
    "lost-write",
    "recreate-loop",
    "shared-child",
    "spinning",
)
_UNANSWERED_FOR = 60  # In seconds. A running operator writes to an edited object sooner than this.
_ERRORS = ("run-failed", "write-refused", "child-missing", "child-degraded", "not-ready")
_FIXES = {
    "run-failed": "kopf does not call this handler again until a change asks for it. Fix the "
    "cause, and then edit the object or create it again.",
    "write-refused": "The run carried on as if the write had worked. Fix what the server objects "
    "to, and let such an error end the run, so that it is retried.",
    "child-missing": "Have every run make sure that the child exists, and watch its kind, so that "
    "its deletion starts a run.",
    "child-changed": "Have every run apply the whole child, and watch its kind. If others may "
    "change the field, leave it out of what the run writes.",
    "child-degraded": "Look at the last object of the chain. The object's page has its Events.",
    "not-ready": "The object's page has its conditions, its Events and its children.",
    "not-observed": "Check that its operator is running, holds its Lease, and watches this "
    "namespace. Then look in the operator's log for errors about the object.",
    "warning-event": "Fix what the Event reports. It stops counting once the object is edited or "
    "reports that it is ready, or when it has not happened for some minutes.",
    "flapping": "Work out the condition first, and then write it once in each run. If the object "
    "really comes and goes, look at its children.",
    "waiting": "Check that what it waits for will come. If such waits are normal, raise the "
    "progress deadline.",
}


@dataclass
class _Cause:
    """The objects that share a cause, whichever controllers reconcile them."""

    problems: dict[Named, Problem] = field(default_factory=dict)
    keys: dict[tuple[str, Kind], list[Key]] = field(default_factory=dict)  # By controller and kind.


def degraded_findings(tracker: Tracker) -> Iterator[Finding]:
    clock = tracker.evidence.context.clock
    causes: defaultdict[tuple[object, ...], _Cause] = defaultdict(_Cause)
    for objects in tracker.kinds.values():
        for key, result in () if objects.blind_because() else objects.unhealthy.items():
            problem = result.problems[0]
            is_degraded = problem.health == "degraded"
            is_own = (is_degraded or objects.is_unanswered(problem)) and not result.is_covered
            patience = problem.patience if is_degraded else _UNANSWERED_FOR
            has_lasted = is_own and clock.since(problem.since) >= patience
            if has_lasted and not _has_another_finding(objects, key, problem):
                kind = objects.informer.kind
                cause = causes[_cause(kind, objects.controller, problem)]
                cause.problems.setdefault(Named(kind, key), problem)
                cause.keys.setdefault((objects.controller, kind), []).append(key)
    for identity, cause in causes.items():
        yield _finding(identity, cause)


def _cause(kind: Kind, controller: str, problem: Problem) -> tuple[object, ...]:
    """Return the key that groups problems into one finding.

    A missing permission is one finding across all kinds. Any other cause gives one for each kind.
    """
    if problem.code == "write-refused" and (permission := missing_permission(problem.text)):
        return permission
    last = problem.chain[-1].kind.kind if problem.chain else ""
    return bool(controller), kind, problem.code, last, problem.cause


def _has_another_finding(objects: JudgedObjects, key: Key, problem: Problem) -> bool:
    """Return whether another detector reports the problem.

    For example, the `failing` detector reports the failures of this leader's own runs.
    """
    if problem.code == "run-failed" and objects.activity:
        return key in objects.activity.streaks or not problem.handler
    return problem.code in _ABOUT_OBJECTS


def _finding(identity: tuple[object, ...], cause: _Cause) -> Finding:
    owners = sorted(cause.keys, key=lambda each: (min(cause.keys[each]), each[0]))
    groups = [
        ObjectGroup(
            controller=name,
            api_version=kind.api_version,
            kind=kind.kind,
            objects=sorted(cause.keys[name, kind]),
        )
        for name, kind in owners
    ]
    controller, kind = owners[0]
    objects = sorted(cause.problems, key=lambda each: (each.key, each.kind != kind))
    keys, problems = [each.key for each in objects], [cause.problems[each] for each in objects]
    first = problems[0]
    code: FindingCode = "degraded"
    if not controller and not first.chain and (first.is_overdue or first.is_unanswered):
        code = "not-converging"
    severity: Literal["warning", "error"] = "warning"
    if first.code in _ERRORS and not first.is_overdue:
        severity = "error"
    state = "degraded" if first.health == "degraded" else "getting no answer from the operator"
    opening = f"{named(kind, keys)} is {state}."
    if len(keys) > 1:
        opening = f"{named(kind, keys)} are {state}. For {object_key(*keys[0])}:"
    related = dict.fromkeys(each for p in problems[:20] for each in (p.about, *p.chain) if each)
    found = finding(
        code,
        severity,
        identity,
        message=f"{opening} {first.message}",
        fix=_FIXES.get(first.code, _FIXES["child-degraded"]),
        since=min(each.since for each in problems),
        paths=first.paths,
        related=[each.as_identity() for each in related if each.key[1]],
        # A Pod that cannot start cycles through several reasons, so only the code is compared.
        facts=[first.code],
    )
    return with_groups(found, groups)


def growth_findings(tracker: Tracker) -> Iterator[Finding]:
    context, growing = tracker.evidence.context, tracker.evidence.histories.growing
    found = {}
    for ref, history in list(growing.items()):
        growth, objects = history.growth, tracker.kinds.get(ref.controller)
        will_run = context.controllers[ref.controller].will_run(ref.key)
        if not (growth and growth.is_established and objects):
            del growing[ref]
        elif will_run or context.clock.since(growth.last_at) < LASTING:
            has_lasted = context.clock.since(growth.since) >= LASTING
            if has_lasted and not _says_it_is_not_done(objects.unhealthy.get(ref.key)):
                found[ref] = growth
    groups = group_by(sorted(found), lambda ref: (ref.controller, found[ref].kind))
    for (controller, kind), refs in groups.items():
        children = [c.named for c in growing[refs[0]].children.values() if c.named.kind == kind]
        yield finding(
            "growing-children",
            "warning",
            [controller, kind],
            message=f"{controller} keeps adding children to {context.name(*refs)}: "
            f"{found[refs[0]].runs:,} runs in a row have each created one more {kind.kind}. No "
            "edit asked for them, and none has been deleted.",
            fix="Give the child a name that follows from its owner, and apply it. If each run "
            "must create a new one, delete the old ones.",
            since=min(found[each].since for each in refs),
            controllers=[controller],
            kind=context.kind_of(refs[0]),
            objects=[each.key for each in refs],
            related=[each.as_identity() for each in children[-5:]],
        )


def _says_it_is_not_done(result: Unhealthy | None) -> bool:
    """Return whether the object is still progressing. If so, it may be adding children in turn."""
    own = (each for each in (result.problems if result else ()) if not each.chain)
    return any(each.health == "progressing" and each.can_expire for each in own)


def problems_from(findings: Sequence[Finding]) -> dict[tuple[str, Address], Problem]:
    """Return a problem for each object that a finding lists, by controller and address."""
    found: dict[tuple[str, Address], Problem] = {}
    for each in findings:
        if each["code"] in _ABOUT_OBJECTS and each["kind"]:
            kind, paths = Kind(each["api_version"], each["kind"]), tuple(each["paths"])
            problem = Problem(each["code"], "degraded", each["message"], each["since"], paths=paths)
            for controller in (*each["controllers"], ""):
                found |= {(controller, address_of(kind, key)): problem for key in each["objects"]}
    return found
