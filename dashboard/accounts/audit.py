"""Writes an audit entry for each change to a user, a group or a grant.

This module listens to model signals, so it sees a change whichever page or command makes it.
"""

import getpass
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.contrib.auth.models import Group, User
from django.db.models import Model
from django.db.models.signals import m2m_changed, post_save, pre_delete, pre_save
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponseBase

from controllers_app.models import AuditEntry
from dashboard.accounts.tokens import revoke_all
from dashboard.database.connections import Handler
from dashboard.models import Grant

_Action = AuditEntry.Action
_USER_FLAGS = {"is_active": "active", "is_staff": "staff", "is_superuser": "a superuser"}
# Holds a function that returns the name of whoever is making changes. While it holds None, as when
# a database is being set up, changes to users and groups are not audited.
_actor: ContextVar[Callable[[], str] | None] = ContextVar("actor", default=None)


@contextmanager
def acting(actor: Callable[[], str] | None) -> Iterator[None]:
    """Attribute the changes inside the block to the name that `actor` returns."""
    token = _actor.set(actor)
    try:
        yield
    finally:
        _actor.reset(token)


def name_the_actor(get_response: Handler) -> Handler:
    """Middleware that attributes a request's changes to its user."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        with acting(lambda: request.user.get_username() or AuditEntry.SYSTEM):
            return get_response(request)

    return middleware


def terminal_user() -> str:
    """Return the name under which a command's changes are audited."""
    try:
        return f"{getpass.getuser()} (terminal)"
    except (KeyError, OSError):  # A container's user often has no name.
        return f"uid {os.getuid()} (terminal)"


@receiver(post_save, sender=User)
@receiver(post_save, sender=Group)
def _created(instance: User | Group, created: bool, **_: Any) -> None:
    if created:
        is_superuser = getattr(instance, "is_superuser", False)
        _audit_account(_Action.CREATE_ACCOUNT, instance, "a superuser" if is_superuser else "")


@receiver(pre_save, sender=User)
def _user_changed(instance: User, update_fields: frozenset[str] | None, **_: Any) -> None:
    # Signing in saves `last_login`, and may save the same password under a newer hash.
    is_sign_in = update_fields is not None and update_fields <= {"last_login", "password"}
    if is_sign_in or not (old := User.objects.filter(pk=instance.pk).first()):
        return
    changes = [
        f"{'now' if getattr(instance, name) else 'no longer'} {word}"
        for name, word in _USER_FLAGS.items()
        if getattr(instance, name) != getattr(old, name)
    ]
    changes += [f"renamed from {old}"] if old.username != instance.username else []
    changes += ["new password"] if old.password != instance.password else []
    if changes:
        _audit_account(_Action.CHANGE_ACCOUNT, instance, "; ".join(changes))
    # Reactivating a user revokes their tokens too, because an earlier release deactivated users
    # without revoking anything.
    if old.is_active != instance.is_active:
        revoke_all(instance, by=_actor_name())


@receiver(pre_save, sender=Group)
def _group_renamed(instance: Group, **_: Any) -> None:
    if old := Group.objects.filter(pk=instance.pk).exclude(name=instance.name).first():
        _audit_account(_Action.CHANGE_ACCOUNT, instance, f"renamed from {old}")


@receiver(pre_delete, sender=User)
@receiver(pre_delete, sender=Group)
def _deleted(instance: User | Group, **_: Any) -> None:
    _audit_account(_Action.DELETE_ACCOUNT, instance, "")


@receiver(m2m_changed, sender=User.groups.through)
@receiver(m2m_changed, sender=User.user_permissions.through)
@receiver(m2m_changed, sender=Group.permissions.through)
def _groups_or_permissions_changed(
    instance: Model, action: str, model: type[Model], pk_set: set[int] | None, **_: Any
) -> None:
    noun = model._meta.verbose_name
    if action == "post_clear":
        _audit_account(_Action.CHANGE_ACCOUNT, instance, f"removed every {noun}")
    elif pk_set and action in ("post_add", "post_remove"):
        rows = model._default_manager.filter(pk__in=pk_set)
        names = ", ".join(sorted(getattr(row, "codename", None) or str(row) for row in rows))
        verb = "added" if action == "post_add" else "removed"
        _audit_account(_Action.CHANGE_ACCOUNT, instance, f"{verb} {noun} {names}")


@receiver(pre_save, sender=Grant)
def _grant_saved(instance: Grant, **_: Any) -> None:
    """Audit an edited grant as the revocation of the old one and the creation of a new one."""
    old = Grant.objects.filter(pk=instance.pk).first()
    if old is None or str(old) != str(instance):
        if old:
            _audit_grant(_Action.REVOKE_GRANT, old)
        _audit_grant(_Action.GRANT, instance)


@receiver(pre_delete, sender=Grant)
def _grant_deleted(instance: Grant, **_: Any) -> None:
    _audit_grant(_Action.REVOKE_GRANT, instance)


def _audit_grant(action: AuditEntry.Action, grant: Grant) -> None:
    AuditEntry.objects.create(action=action, by=_actor_name(), target=str(grant))


def _actor_name() -> str:
    return actor() if (actor := _actor.get()) else AuditEntry.SYSTEM


def _audit_account(action: AuditEntry.Action, account: Model, detail: str) -> None:
    if _actor.get():
        target = f"{account._meta.verbose_name} {account}"
        AuditEntry.objects.create(action=action, by=_actor_name(), target=target, detail=detail)
