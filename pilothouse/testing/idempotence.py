"""Runs every object again for `assert_idempotent`, and finds what those runs changed."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from pilothouse.controller.run import ObjectRef
from pilothouse.inputs import clock
from pilothouse.kube.errors import ApiError
from pilothouse.kube.kind import Key, Kind
from pilothouse.reports.changes import omitted_changes
from pilothouse.reports.records import ReconcileRecord, Write
from pilothouse.reports.text import counted, object_key
from pilothouse.reports.wording import listed
from pilothouse.runtime import ManagerThread
from pilothouse.testing.stored_changes import Baseline

if TYPE_CHECKING:
    from pilothouse.runtime.runtime import Runtime

_MAX_SHOWN = 10
_MAX_PATHS_SHOWN = 10
_EVENT_GROUPS = "", "events.k8s.io"


def choose_controllers(threads: Sequence[ManagerThread], names: Collection[str]) -> set[str]:
    """Return the names of the controllers to run again. If `names` is empty, return them all."""
    __tracebackhide__ = True
    can_run: dict[str, bool] = {}
    for thread in threads:
        can_run |= thread.call(_can_run_again)
    if unknown := sorted(set(names) - can_run.keys()):
        raise AssertionError(
            f"No running controller is named {listed(unknown)}. "
            f"The controllers are: {', '.join(can_run) or 'none'}."
        )
    chosen = set(names or can_run)
    if refused := sorted(name for name in chosen if not can_run[name]):
        others = ", ".join(repr(name) for name in can_run if can_run[name])
        raise AssertionError(
            f"assert_idempotent cannot check {listed(refused)}, because kopf calls a handler only "
            "for a change, and cannot be asked to run an object again."
            + (f" To check the rest, call assert_idempotent({others})." if others else "")
        )
    return chosen


def _can_run_again(runtime: "Runtime") -> dict[str, bool]:
    controllers = (each for each in runtime.controllers if each.name in runtime.activities)
    return {each.name: each.supports_reconcile_now for each in controllers}


def wait_for_next_second() -> None:
    """Let the real clock and `pilothouse.now()` tick, so that a timestamp gets a new value."""
    # `time.strftime` reads a clock that lags by a few milliseconds.
    time.sleep(0.02 + max(1 - time.time() % 1, 1 - clock.now().timestamp() % 1))


def run_again(threads: Sequence[ManagerThread], controllers: Collection[str]) -> set[ObjectRef]:
    """Queue all objects of these controllers, and return the objects."""
    return {ref for thread in threads for ref in thread.call(partial(_queue_all, controllers))}


def _queue_all(controllers: Collection[str], runtime: "Runtime") -> list[ObjectRef]:
    queued = []
    for name, activity in runtime.activities.items():
        if name in controllers:
            runtime.controllers.reconcile_now(name, "", "")
            queued += [ObjectRef(name, key) for key in activity.sources.own_keys()]
    return queued


def require_runs(queued: Collection[ObjectRef], runs: Sequence[ReconcileRecord]) -> None:
    """Fail unless there were objects to run, and each of them has run."""
    __tracebackhide__ = True
    if not queued:
        raise AssertionError("There is no object to run again. Create one first.")
    have_run = {ObjectRef(run["controller"], (run["namespace"], run["name"])) for run in runs}
    if missing := sorted(set(queued) - have_run):
        names = (f"{object_key(*ref.key)} of {ref.controller}" for ref in missing)
        raise AssertionError(f"These objects did not run again: {listed(names)}.")


def require_no_changes(
    runs: Sequence[ReconcileRecord], baseline: Baseline, used_kinds: Collection[Kind]
) -> None:
    """Fail if the runs changed anything. `used_kinds` has every kind that they may have written."""
    __tracebackhide__ = True
    lines = list(
        dict.fromkeys(
            f"{run['controller']}, for {run['kind']} {object_key(run['namespace'], run['name'])}: "
            f"{change}"
            for run in runs
            for change in _changes_by(run, baseline, used_kinds)
        )
    )
    if not lines:
        return
    shown = [f"  {line}" for line in lines[:_MAX_SHOWN]]
    if left_out := len(lines[_MAX_SHOWN:]):
        shown.append(f"This leaves out {counted(left_out, 'more change')}.")
    raise AssertionError("\n".join(["Running the objects again changed the cluster.", *shown]))


def _changes_by(
    run: ReconcileRecord, baseline: Baseline, used_kinds: Collection[Kind]
) -> Iterator[str]:
    for write in run["writes"]:
        kind, key = Kind(write["api_version"], write["kind"]), (write["namespace"], write["name"])
        if write["changed"] is False or _is_exempt(write, kind):
            continue
        if write["changed"]:
            yield _describe(write["verb"], kind, key, write["paths"])
        else:
            for change in baseline.changes(kind, *key):
                yield _describe(write["verb"], kind, change.key, change.paths)
    if omitted_changes(run):
        for kind in sorted(used_kinds, key=str):
            with suppress(ApiError):  # A kind that cannot be listed has no stored objects.
                for change in () if _is_event(kind) else baseline.changes(kind):
                    yield _describe(change.verb, kind, change.key, change.paths)


def _is_exempt(write: Write, kind: Kind) -> bool:
    # A review, such as a SubjectAccessReview, is created with no name and is never stored.
    is_review = write["verb"] == "create" and write["changed"] is True and not write["name"]
    # Pilothouse itself notes the start and the result of every playbook in the conditions.
    is_playbook_status = any(
        path.startswith("status.conditions[") and ".ansibleResult" in path
        for path in write["paths"]
    )
    return _is_event(kind) or is_review or is_playbook_status


def _is_event(kind: Kind) -> bool:
    return kind.kind == "Event" and kind.group in _EVENT_GROUPS


def _describe(verb: str, kind: Kind, key: Key, paths: Sequence[str]) -> str:
    text = f"{verb} {kind.kind} {object_key(*key)}"
    return f"{text} ({listed(paths, _MAX_PATHS_SHOWN)})" if paths else text
