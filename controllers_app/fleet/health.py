"""Judges the health of managers, Redis and the Celery workers from the database alone.

A manager writes its heartbeat straight to the database, but sends its snapshots and records through
Celery. So a missing heartbeat means that the manager is silent. A fresh heartbeat with an old
snapshot means that Redis or the workers are behind.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, TypeAlias

from controllers_app.models import Manager

SILENT_AFTER = timedelta(seconds=10)
BEHIND_AFTER = timedelta(seconds=10)
# A worker that found the disk full retries within this time, and so renews the warning.
DISK_FULL_FOR = timedelta(seconds=30)
DISK_FULL = "The manager is up, but its reports are not being stored: the database's disk is full."
SILENCE = (
    "Whether it is running is unknown: it has died, cannot reach the database, "
    "or is of an older release and needs upgrading."
)

ManagerState: TypeAlias = Literal[
    "live", "behind", "blocked", "silent", "stopped", "replaced", "forgotten"
]


@dataclass(frozen=True)
class Health:
    state: Literal["ok", "failing", "unknown"]
    detail: str


def is_alive(manager: Manager, now: datetime) -> bool:
    return not manager.exit and now - manager.last_seen <= SILENT_AFTER


def manager_state(manager: Manager, now: datetime) -> tuple[ManagerState, str]:
    """Return the manager's state, and a sentence that explains any state but `live`."""
    if manager.exit == Manager.Exit.CLEAN:
        return "stopped", "The manager was stopped."
    if manager.exit == Manager.Exit.FORGOTTEN:
        return "forgotten", "The manager went silent, and someone has said that it is gone."
    if manager.exit:
        return "replaced", "The manager ended without a clean exit, and another took its place."
    if not is_alive(manager, now):
        return "silent", f"The manager is silent. {SILENCE}"
    if manager.blocked:
        return "blocked", "The manager is up, but a handler is blocking its event loop."
    reported_at = manager.ingest_state.snapshot_at or manager.started_at
    # The delay is measured up to the last heartbeat, and not up to now. Otherwise a manager that
    # has just died would seem to be behind.
    if manager.last_seen - min(reported_at, manager.pending_since or now) > BEHIND_AFTER:
        cause = (
            "it cannot reach Redis" if manager.broker_error else "no Celery worker is keeping up"
        )
        return "behind", f"The manager is up, but its reports are not being stored: {cause}."
    return "live", ""


def broker_health(alive: Sequence[Manager]) -> Health:
    if not alive:
        return Health("unknown", "No manager is running to report on Redis.")
    if error := next((manager.broker_error for manager in alive if manager.broker_error), ""):
        return Health("failing", f"Redis cannot be reached: {error}")
    return Health("ok", "Redis is accepting the managers' messages.")


def collector_health(alive: Sequence[Manager], now: datetime) -> Health:
    """Judge the workers by what they have stored, because a running worker may be stuck."""
    sending = [manager for manager in alive if not manager.broker_error and not manager.blocked]
    if not sending:
        return Health("unknown", "Nothing is being sent for the workers to store.")
    if any(manager_state(manager, now)[0] == "behind" for manager in sending):
        pending = sum(manager.records_pending for manager in sending)
        return Health("failing", f"No Celery worker is keeping up. Records waiting: {pending:,}.")
    if not any(manager.ingest_state.snapshot_at for manager in sending):
        return Health("unknown", "Waiting for the first report.")
    return Health("ok", "Records are being stored as they come.")
