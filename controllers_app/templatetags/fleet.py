"""Template tags for pages that offer to pause controllers."""

from django import template

from controllers_app.fleet.effects import why_not_pausable
from controllers_app.fleet.status import ControllerStatus, request_fleet
from controllers_app.models import Controller

register = template.Library()


@register.simple_tag
def controller_statuses() -> list[ControllerStatus]:
    """Return the status of each controller that the Controllers page lists, by operator."""
    fleet = request_fleet()
    rows = Controller.objects.listed().order_by("operator__name", "operator", "name", "id")
    return [fleet.controller(row) for row in rows]


@register.filter
def is_pausable(status: ControllerStatus) -> bool:
    return not why_not_pausable(status)
