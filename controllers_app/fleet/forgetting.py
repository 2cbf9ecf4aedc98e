"""Forgets a manager, controller or operator that is gone. Its history is pruned as usual."""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from controllers_app.fleet import registration
from controllers_app.fleet.health import is_alive
from controllers_app.fleet.status import Fleet
from controllers_app.models import AuditEntry, Controller, Manager, Operator, Pause
from core_app import scoping
from core_app.validation import WrongState
from pilothouse.reports.text import counted


@transaction.atomic
def forget_manager(manager: Manager, *, by: str) -> None:
    """Mark a silent manager as gone, so that no pause waits for it."""
    _refuse_if_alive(manager)
    if Manager.objects.filter(pk=manager.pk, exit="").update(exit=Manager.Exit.FORGOTTEN):
        _audit(f"the manager of {manager.operator} on {manager.host}", by, manager)


@transaction.atomic
def forget_controller(controller: Controller, *, by: str) -> None:
    """Hide a controller that was removed, or whose operator has no manager."""
    target = controller.operator.scrape_target
    reporter = target.scraper_id if target else controller.operator_id
    with scoping.unrestricted():  # The scraper may be hidden from this user.
        may_be_running = bool(Fleet().managers_of(reporter))
    if not controller.removed_at and may_be_running:
        raise WrongState(f"{controller} is still registered, by a manager that may be running.")
    if _hide(Controller.objects.filter(pk=controller.pk), str(controller)):
        # Without the digest, the controller is listed again if its operator restarts unchanged.
        Operator.objects.filter(pk=controller.operator_id).update(registry_digest="")
        _audit(f"the controller {controller.operator}/{controller}", by, controller)


@transaction.atomic
def forget_operator(operator: Operator, *, by: str) -> None:
    """Retire an operator that is not running, and hide its controllers and silent managers."""
    if scrape := Fleet().scrape_of(operator):
        scraper = scrape.target.scraper.name
        who = scraper if scraper in scoping.visible_operators() else "A manager"
        raise WrongState(f"{who} scrapes {operator}. Remove that --scrape.")
    present = operator.managers.filter(exit="")
    for manager in present:
        _refuse_if_alive(manager)
    if _hide(operator.controllers.all(), str(operator)) or not operator.retired_at:
        present.update(exit=Manager.Exit.FORGOTTEN)
        with scoping.unrestricted():  # The operators that it scrapes are retired too.
            registration.retire(operator)
        _audit(f"the operator {operator}", by, operator)


def _refuse_if_alive(manager: Manager) -> None:
    if is_alive(manager, timezone.now()):
        raise WrongState(f"The manager on {manager.host} is running. Stop it first.")


def _hide(controllers: QuerySet[Controller], name: str) -> int:
    """Mark the controllers as removed and forgotten. Return how many were not forgotten before."""
    if pauses := Pause.objects.active().filter(controller__in=controllers).count():
        raise WrongState(f"{name} has {counted(pauses, 'pause')} in force. Resume it first.")
    controllers.filter(removed_at=None).update(removed_at=timezone.now())
    return controllers.filter(forgotten=False).update(forgotten=True)


def _audit(target: str, by: str, row: Manager | Controller | Operator) -> None:
    AuditEntry.objects.create(
        action=AuditEntry.Action.FORGET,
        by=by,
        target=target,
        operator_name=row.operator_name,
        controller=row if isinstance(row, Controller) else None,
    )
