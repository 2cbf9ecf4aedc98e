"""The actions Pause, Resume and Reconcile now, for the pages, the API, the admin and commands.

The callers check permissions. Each action and its audit entry are stored in one transaction.
Repeating an action changes nothing.
"""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from controllers_app.fleet.scopes import clean_scope, on_cluster
from controllers_app.fleet.status import Fleet
from controllers_app.models import AuditEntry, Controller, Operator, Pause, ReconcileRequest
from controllers_app.models.actions import ObjectScope
from core_app.validation import ActionError, check_expiry, clean_text

MAX_REASON_CHARS = 500
MAX_PAUSES = 1000  # An operator may have at most this many pauses in force.
# Two requests to pause "for an hour" are the same request if their expiries are this close.
_SAME_EXPIRY = timedelta(minutes=1)


@transaction.atomic
def pause(
    controller: Controller,
    *,
    by: str,
    reason: str,
    namespace: str = "",
    name: str = "",
    expires_at: datetime | None = None,
    cluster: str = "",
) -> tuple[Pause, bool]:
    """Pause a controller, a namespace or an object. Return the pause and whether it is new.

    If this user already has the same pause, that one is returned. Without `cluster`, the pause
    holds on every cluster that the operator runs on, now or later.
    """
    controller = on_cluster(controller, cluster) if cluster else controller
    if error := controller.why_unsupported("pause"):
        raise error
    namespace, name = clean_scope(controller, namespace, name)
    reason = clean_text("reason", reason, MAX_REASON_CHARS, required=True)
    check_expiry(expires_at)
    operator = _lock(controller)
    wanted = Pause(
        controller=controller,
        all_clusters=not cluster,
        namespace=namespace,
        name=name,
        reason=reason,
        by=by,
        expires_at=expires_at,
        revision=operator.revision + 1,
    )
    in_force = Pause.objects.active().of_operator(operator.name)
    same = Q(controller=controller) if cluster else Q(controller__key=controller.key)
    own = in_force.filter(same, all_clusters=not cluster, namespace=namespace, name=name, by=by)
    for existing in own:
        if _lasts_as_long(existing, wanted):
            return existing, False
    if in_force.count() >= MAX_PAUSES:
        raise ActionError(
            "controller",
            f"{operator.name} has {MAX_PAUSES} pauses. Pause a namespace or a controller instead.",
        )
    wanted.save()
    _publish(AuditEntry.Action.PAUSE, wanted, controller, by, reason)
    return wanted, True


@transaction.atomic
def resume(pause: Pause, *, by: str, reason: str = "") -> bool:
    """End the pause. Return False if it had ended already.

    Ending a canary's pause accepts its revision.
    """
    reason = clean_text("reason", reason, MAX_REASON_CHARS)
    _lock(pause.controller)
    if not Pause.objects.active().filter(pk=pause.pk).update(ended_at=timezone.now(), ended_by=by):
        return False
    pause.refresh_from_db(fields=["ended_at", "ended_by"])
    for canary in pause.canaries.all():
        canary.end_with_resume()
    _publish(AuditEntry.Action.RESUME, pause, pause.controller, by, reason)
    return True


@transaction.atomic
def reconcile_now(
    controller: Controller, *, by: str, namespace: str = "", name: str = "", reason: str = ""
) -> tuple[AuditEntry, bool]:
    """Ask the leading manager for a run. The manager writes its answer to the audit entry.

    Return that entry, and whether the request is new. A request is not new if an equal one is still
    waiting for the manager.
    """
    if error := controller.why_unsupported("reconcile"):
        raise error
    namespace, name = clean_scope(controller, namespace, name)
    reason = clean_text("reason", reason, MAX_REASON_CHARS)
    if Fleet().controller(controller).state == "removed":
        raise ActionError("controller", f"{controller} is no longer registered.")
    _lock(controller)
    request, created = ReconcileRequest.objects.get_or_create(
        controller=controller, namespace=namespace, name=name
    )
    if request.entry is None:
        request.entry = _publish(AuditEntry.Action.RECONCILE, request, controller, by, reason)
        ReconcileRequest.objects.filter(pk=request.pk).update(entry=request.entry)
    return request.entry, created


@transaction.atomic
def restore(lost: Pause) -> bool:
    """Store a pause that the database has lost, from a manager's copy of it.

    Return False if the database has the pause after all.
    """
    lost.revision = _lock(lost.controller).revision + 1
    if (
        Pause.objects.of_operator(lost.operator_name)
        .filter(created_at=lost.created_at, by=lost.by)
        .exists()
    ):
        return False
    lost.save()
    reason = f"The database had lost it. {lost.by} had paused it: {lost.reason}"
    _publish(AuditEntry.Action.RESTORE, lost, lost.controller, AuditEntry.SYSTEM, reason)
    return True


def expire_pauses() -> None:
    """Mark expired pauses as ended, and write their audit entries.

    Managers end a pause on time by themselves, even before this runs.
    """
    overdue = Pause.objects.filter(ended_at=None, expires_at__lte=timezone.now())
    for expired in overdue.select_related("controller__operator"):
        with transaction.atomic():
            _lock(expired.controller)
            if overdue.filter(pk=expired.pk).update(ended_at=F("expires_at")):
                _publish(AuditEntry.Action.EXPIRE, expired, expired.controller, AuditEntry.SYSTEM)


def _lasts_as_long(existing: Pause, wanted: Pause) -> bool:
    """Return whether the existing pause lasts long enough to stand in for the wanted one."""
    if existing.expires_at is None:
        return True
    if wanted.expires_at is None:
        return False
    resent = wanted.reason == existing.reason
    return wanted.expires_at - existing.expires_at <= (_SAME_EXPIRY if resent else timedelta())


def _lock(controller: Controller) -> Operator:
    """Lock the controller's operator on every cluster, and return one of the locked rows."""
    return Operator.lock_all(controller.operator_name)[0]


def _publish(
    action: AuditEntry.Action,
    subject: ObjectScope,
    controller: Controller,
    by: str,
    reason: str = "",
) -> AuditEntry:
    """Raise the revision that the managers poll, and write the audit entry."""
    Operator.raise_revision(controller.operator_name)
    pause = subject if isinstance(subject, Pause) else None
    operator = controller.operator_name if pause else str(controller.operator)
    where = pause.where if pause else ""
    return AuditEntry.objects.create(
        action=action,
        by=by,
        reason=reason,
        target=f"{operator}/{controller}: {subject.scope}{where}",
        operator_name=controller.operator_name,
        controller=controller,
        namespace=subject.namespace,
        name=subject.name,
        pause=pause,
        expires_at=pause.expires_at if pause else None,
    )
