"""Counts the objects that a new revision changes, and pauses its controller at the limit."""

import logging
from collections.abc import Sequence

from django.db import transaction
from django.utils import timezone

from controllers_app import actions
from controllers_app.models import CodeRevision, Controller, Operator, Pause
from pilothouse.kube.kind import Key
from pilothouse.reports.text import clip, counted

logger = logging.getLogger(__name__)

_REVISIONS_KEPT = 50  # A rollback to an older revision than these counts as a new revision.


@transaction.atomic
def note_leader(operator: Operator, name: str, *, has_canary: bool) -> CodeRevision:
    """Record that a manager of this revision has begun to lead."""
    Operator.lock_all(operator.name)
    previous = operator.code_revisions.first()
    fields = {"led_at": timezone.now()} | ({} if has_canary else {"is_accepted": True})
    revision, is_new = operator.code_revisions.update_or_create(name=name, defaults=fields)
    if previous and previous.pk > revision.pk:
        # This is a rollback. Undoing the newer revision's changes must not trip the canary, so the
        # canaries that this revision has already passed are accepted.
        passed = revision.canaries.filter(has_seen_all=True, pause=None, accepted_at=None)
        passed.update(accepted_at=timezone.now())
    if is_new:
        old = operator.code_revisions.values_list("pk", flat=True)[_REVISIONS_KEPT:]
        CodeRevision.objects.filter(pk__in=list(old)).delete()
    return revision


@transaction.atomic
def count(
    revision: CodeRevision, controller: str, keys: Sequence[Key], limit: int
) -> dict[Key, bool]:
    """Count as many of the objects as the limit allows, and return whether each may be changed.

    The pause is stored in the same transaction as the count that reaches the limit.
    """
    Operator.lock_all(revision.operator.name)
    canary, _ = revision.canaries.get_or_create(controller=controller)
    if canary.accepted_at:
        return dict.fromkeys(keys, True)
    allowed = dict.fromkeys(map(tuple, canary.counted))
    for key in keys:
        if len(allowed) < limit:
            allowed[key] = None
    canary.counted = list(allowed)
    canary.first_counted_at = canary.first_counted_at or timezone.now()
    if len(allowed) >= limit and not Pause.objects.active().filter(canaries=canary).exists():
        canary.pause = _pause(revision, controller, len(allowed))
    canary.save()
    return {key: key in allowed for key in keys}


def note_all_seen(revision: CodeRevision, controller: str) -> None:
    """Record that the revision's controller has reconciled every object."""
    revision.canaries.update_or_create(controller=controller, defaults={"has_seen_all": True})


def accept(revision: CodeRevision, controller: str) -> None:
    """End the controller's canary, so that the revision may change any number of objects."""
    accepted = {"accepted_at": timezone.now()}
    revision.canaries.update_or_create(controller=controller, defaults=accepted)


def _pause(revision: CodeRevision, key: str, objects: int) -> Pause:
    operator = revision.operator
    # The worker may not yet have stored the snapshot that lists the controller.
    controller, _ = Controller.objects.get_or_create({"name": key}, operator=operator, key=key)
    reason = (
        f"The revision {clip(revision.name, 200)} has begun to change the children of "
        f"{counted(objects, 'object')} that nobody had edited"
    )
    logger.warning("The canary has paused %s. %s.", key, reason)
    pause, _ = actions.pause(
        controller, by=Pause.BY_CANARY, reason=reason, cluster=operator.cluster_name or ""
    )
    return pause
