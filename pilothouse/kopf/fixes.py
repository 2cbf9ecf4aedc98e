"""Suggested fixes in kopf's terms, by the code of a finding or the state of an object."""

_RETRYING = (
    "The handler's last run has the traceback. kopf calls it again by itself. If no retry can "
    "help, raise kopf.PermanentError."
)
FIXES = {
    "failing": _RETRYING,
    "backing-off": _RETRYING,
    "given-up": "Fix the cause. Then edit the object: kopf calls the handlers that match that "
    "edit, which for a create handler means making the object again.",
    "queued": "If plain handlers keep all threads busy, raise `settings.execution.max_workers`.",
    "hot-loop": "Write only what follows from the object's state: no current time or "
    "random value. For a heartbeat, use a timer that writes to the status.",
    "finalizer-fight": "kopf operators share one finalizer by default, and one that has no use for "
    "it removes it. If the other writer is a kopf operator, give each operator its own "
    "`settings.persistence.finalizer`.",
    "spinning": "Give the timer a longer `interval`, or TemporaryError a longer `delay`.",
    "slow-reconcile": "Give that call a timeout. To wait for something, raise "
    "`kopf.TemporaryError(delay=...)` and look again.",
}
