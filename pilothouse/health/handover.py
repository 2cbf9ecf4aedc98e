"""Passes the history of an object's runs from one leader to the next, through the dashboard."""

from pilothouse.health.edits import Edit, MadeChange
from pilothouse.health.histories import Histories, History
from pilothouse.health.made_children import MadeChild
from pilothouse.health.problems import Named, Problem
from pilothouse.health.unresolved import Unresolved
from pilothouse.reports.health import RunFacts, StoredFailure

_MAX_CHILDREN = 100


def facts_of(history: History, problems: tuple[Problem, ...], revision: str) -> RunFacts | None:
    """Return the facts that the next leader needs, or None if there are none.

    `problems` are the object's current problems.
    """
    edits = history.edits
    if not (edits.last or edits.unasked or history.children or history.unresolved or problems):
        return None
    failures = [
        _stored(key, each.problem, each.handlers)
        for key, each in (history.unresolved or {}).items()
        if each.is_lasting and each.problem.code == "write-refused"
    ]
    failures += (_stored(p.handler, p, (p.handler,)) for p in problems if p.handler)
    lasting = [each for each in history.children.values() if not each.may_go][-_MAX_CHILDREN:]
    return {
        "revision": revision,
        "last_edit": history.edits.last.as_report() if history.edits.last else None,
        "unasked": [each.as_wrote() for each in history.edits.unasked],
        "children": [(each.named.as_identity(), each.missing_since) for each in lasting],
        "failures": failures,
    }


def _stored(key: str, problem: Problem, handlers: tuple[str, ...]) -> StoredFailure:
    reason = problem.as_reason()
    return {"key": key, "cause": problem.cause, "handlers": list(handlers), "reason": reason}


def recall(histories: Histories, history: History, facts: RunFacts, revision: str) -> None:
    """Add an earlier leader's facts to the history. This leader's own facts take priority."""
    recalled = {
        each["key"]: failure
        for each in facts["failures"]
        if _still_applies(failure := _failure(each), history, facts["revision"] == revision)
    }
    history.unresolved = (recalled | (history.unresolved or {})) or None
    edits = history.edits
    if facts["last_edit"] and not edits.last:
        edits.last = Edit.from_report(facts["last_edit"])
    if not edits.unasked:
        edits.unasked = tuple(MadeChange.of(each, each["run_at"]) for each in facts["unasked"])
    for identity, missing_since in facts["children"]:
        if not histories.maker_of((named := Named.of(identity)).address):
            # The last leader may have deleted the child just before it stopped. The child is
            # therefore reported as missing only if this leader has seen it, or if it was already
            # missing.
            child = MadeChild(named, 0, missing_since or 0, missing_since=missing_since)
            histories.add_child(history, child)
    history.is_unreported = True


def _failure(stored: StoredFailure) -> Unresolved:
    reason = stored["reason"]
    problem = Problem(
        reason["code"],
        reason["health"],
        reason["message"],
        reason["since"],
        stored["cause"],
        about=Named.of(reason["object"]) if reason["object"] else None,
        paths=tuple(reason["paths"]),
        run_at=reason["run_at"],
        handler=stored["key"] if reason["code"] == "run-failed" else "",
    )
    return Unresolved(problem, handlers=tuple(stored["handlers"]))


def _still_applies(failure: Unresolved, history: History, is_same_code: bool) -> bool:
    """Return whether an earlier leader's failure still applies.

    This leader's first runs may have resolved the failure before the facts were loaded.
    """
    if not history.called.isdisjoint(failure.handlers):
        return False
    if failure.handlers:
        return True  # kopf does not call a handler again just because its code is new.
    about = failure.problem.about
    is_written = about.address in history.children if about else bool(history.children)
    # New code may no longer want the write at all.
    return is_same_code and not is_written
