"""Works out what kopf is waiting for before it removes its finalizer from an object.

kopf waits for delete handlers that it will retry, and for daemons and timers to stop. It does not
wait for a handler that it has given up on, and it never retries an `on.event` handler.
"""

from collections.abc import Iterable

from pilothouse.controller.clean_up import CleanUp, Unfinished
from pilothouse.kopf.internals import handling
from pilothouse.kopf.progress import ObjectProgress
from pilothouse.kopf.run import KopfRun, RunType
from pilothouse.kube.kind import Object, deleted_at

_DAEMON_FIX = (
    "Have the daemon check `stopped` and return, or give it a `cancellation_timeout`. Restarting "
    "the operator ends it too."
)
_HANDLER_FIX = "Give the call that the handler is waiting on a timeout."


def clean_up_of(
    obj: Object, finalizer: str, progress: ObjectProgress | None, runs: Iterable[KopfRun]
) -> CleanUp:
    """Return what holds up the object's deletion. `runs` are its runs that are under way."""
    if finalizer not in (obj["metadata"].get("finalizers") or ()):
        return CleanUp(has_finalizer=False)
    if progress is None:
        return CleanUp(has_finalizer=True)
    streaks = progress.holding_deletion()
    retried = {each.handler for each in streaks}
    # kopf makes one pass over an object at a time, so any running handler delays the next pass.
    passes = (run for run in runs if run.request.run_type is RunType.EVENT)
    innermost = [call for run in passes for call in run.running_calls[-1:]]
    running = [
        Unfinished(f"The handler `{call.id}` is still running.", _HANDLER_FIX, call.at)
        for call in innermost
        # A handler that is being retried is reported as failing, not as running. Its parent is
        # skipped too, because kopf calls the parent for each retry of a sub-handler.
        if not any(each == call.id or each.startswith(f"{call.id}/") for each in retried)
    ]
    stopping = [
        Unfinished(
            f"The {handler_type} `{name}` was asked to stop, and is still running.",
            _DAEMON_FIX if handler_type == "daemon" else _HANDLER_FIX,
            deleted_at(obj) or 0,
        )
        for name, handler_type in handling.still_stopping(progress.notes.memory).items()
    ]
    return CleanUp(True, streaks, stopping + running)
