"""The two groups: `viewer` reads, and `operator` also sees logs and acts."""

from django.apps import apps
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission

from core_app import permissions

VIEWER = "viewer"
OPERATOR = "operator"

_APPS = ("controllers_app", "webhooks_app")
_OPERATORS_ONLY = {
    permissions.READ_LOGS,
    permissions.PAUSE,
    permissions.RESUME,
    permissions.RECONCILE,
}


def ensure_groups(**_signal: object) -> None:
    """Runs after every `migrate`. Permissions that an admin has added to a group stay."""
    for label in _APPS:
        # Django would only get to these apps after this one.
        create_permissions(apps.get_app_config(label), verbosity=0)
    viewer, _ = Group.objects.get_or_create(name=VIEWER)
    operator, _ = Group.objects.get_or_create(name=OPERATOR)
    ours = Permission.objects.filter(content_type__app_label__in=_APPS)
    named = {
        f"{p.content_type.app_label}.{p.codename}": p for p in ours.select_related("content_type")
    }
    reading = {name for name in named if ".view_" in name} - _OPERATORS_ONLY
    viewer.permissions.add(*(named[name] for name in reading))
    operator.permissions.add(*(named[name] for name in reading | _OPERATORS_ONLY))
