"""Keeps two users from having names that differ only in case, such as `Ann` and `ann`.

The rule is not a database constraint, because a database from an earlier release may have such a
pair. Both of those users keep working, and either can be renamed.
"""

from typing import Any

from django.contrib.auth.models import User
from django.db.models.signals import pre_save
from django.dispatch import receiver

from core_app.validation import ActionError


def comparable(name: str) -> str:
    return User.normalize_username(name).casefold()


def taken_names(except_id: int | None = None) -> dict[str, str]:
    """Return the users' names by their comparable form.

    Names are compared in Python, because SQLite ignores case only for ASCII letters.
    """
    names = User.objects.exclude(pk=except_id or 0).values_list("username", flat=True)
    return {comparable(name): name for name in names}


def check_is_free(name: str, user_id: int | None = None) -> None:
    """Raise `ActionError` if another user has this name, ignoring case.

    A user may always keep their current name.
    """
    if User.objects.filter(pk=user_id or 0, username=name).exists():
        return
    if other := taken_names(user_id).get(comparable(name)):
        advice = "" if other == name else " Names must differ in more than upper and lower case."
        raise ActionError("username", f"The user {other} exists already.{advice}")


@receiver(pre_save, sender=User)
def _refuse_a_taken_name(
    instance: User, raw: bool, update_fields: frozenset[str] | None, **_: Any
) -> None:
    """Check the name whenever a user is saved.

    `loaddata` is exempt, because it must be able to restore two names that differ only in case.
    """
    if not raw and (update_fields is None or "username" in update_fields):
        check_is_free(instance.username, instance.pk)
