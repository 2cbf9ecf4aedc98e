"""Creates the `viewer` and `operator` groups, the admin user and the admin's API token."""

import os
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission, User
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction

from controllers_app.models import AuditEntry
from core_app import permissions
from dashboard.accounts.audit import acting
from dashboard.accounts.tokens import create_token, digest, new_secret, revoke_token
from dashboard.accounts.usernames import taken_names
from dashboard.models import ApiToken
from dashboard.settings.environment import check_token
from pilothouse.inputs.errors import StartupError

ADMIN = "admin"
TOKEN_FILE = "admin.token"
TOKEN_VARIABLE = "PILOTHOUSE_ADMIN_TOKEN"


def find_admin() -> User | None:
    """Return the user that the first start created, even if it has been renamed."""
    token = ApiToken.objects.filter(made_at_start=True).select_related("user").first()
    return token.user if token else User.objects.filter(username=ADMIN, is_superuser=True).first()


@transaction.atomic
def ensure_admin(data_dir: Path) -> User | None:
    """Create the user `admin`, with no password, and its token. A revoked token stays revoked.

    A deleted admin is created again only if no active superuser is left.
    """
    system_tokens = AuditEntry.objects.filter(
        action=AuditEntry.Action.CREATE_TOKEN, by=AuditEntry.SYSTEM
    )
    was_deleted = (
        system_tokens.exists() and not ApiToken.objects.filter(made_at_start=True).exists()
    )
    if (admin := find_admin()) is None:
        if was_deleted and User.objects.filter(is_superuser=True, is_active=True).exists():
            return None
        if ADMIN in taken_names():
            return None  # An ordinary user has taken the name.
        admin = User.objects.create_superuser(ADMIN)
    if was_deleted:
        # The deleted admin's token must not work again.
        (data_dir / TOKEN_FILE).unlink(missing_ok=True)
    if settings.ADMIN_TOKEN:
        _set_admin_token(admin, TOKEN_VARIABLE, settings.ADMIN_TOKEN)
    else:
        _set_admin_token(admin, TOKEN_FILE, _read_or_create_token(data_dir / TOKEN_FILE))
    return admin


def _set_admin_token(admin: User, source: str, secret: str) -> None:
    """Store the secret as the admin's token, and revoke earlier tokens from the same source."""
    if not ApiToken.objects.filter(digest=digest(secret)).exists():
        for earlier in admin.api_tokens.filter(name=source):
            revoke_token(earlier, by=AuditEntry.SYSTEM)
        create_token(admin, source, by=AuditEntry.SYSTEM, secret=secret)
    admin.api_tokens.filter(digest=digest(secret)).update(made_at_start=True)


def _read_or_create_token(file: Path) -> str:
    if file.exists() and (secret := file.read_text("utf-8-sig", errors="replace").strip()):
        try:
            return check_token(str(file), secret)
        except ImproperlyConfigured as error:
            raise StartupError(f"{error} Delete it to have a new one made.") from None
    secret = new_secret()
    with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as stream:
        stream.write(secret + "\n")
    return secret


@acting(None)
def ensure_groups(**_signal: object) -> None:
    """Give the `viewer` and `operator` groups the permissions that a `migrate` has added.

    The groups themselves are created only in a new database. So a group or a permission that an
    admin has removed or renamed is not restored.
    """
    app_permissions = Permission.objects.filter(content_type__app_label__in=permissions.APPS)
    with transaction.atomic():
        known = list(app_permissions.values_list("pk", flat=True))
        for label in permissions.APPS:
            # Django creates these apps' permissions only after this receiver has run.
            create_permissions(apps.get_app_config(label), verbosity=0)
        new = app_permissions.exclude(pk__in=known).select_related("content_type")
        named = {f"{each.content_type.app_label}.{each.codename}": each for each in new}
        for role in (permissions.VIEWER, permissions.OPERATOR):
            if not known:
                Group.objects.get_or_create(name=role)
            if group := Group.objects.filter(name=role).first():
                given = (named[name] for name in named if permissions.is_given_to(role, name))
                group.permissions.add(*given)
