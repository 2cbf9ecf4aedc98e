"""Finds or creates the user that `pilothouse token` and `login-link` act for."""

from argparse import ArgumentParser

from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.core.management import CommandError

from dashboard.accounts.bootstrap import ADMIN, find_admin
from dashboard.management.tables import printable


def add_user_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("user", nargs="?", metavar="USER", help=f"default: {ADMIN}")
    parser.add_argument(
        "--create", metavar="GROUP", help="first make the user, in this group, such as viewer"
    )


def find_user(name: str | None, create_in: str | None = None) -> User:
    name = name or (admin.username if (admin := find_admin()) else ADMIN)
    try:
        User._meta.get_field("username").clean(name, None)
    except ValidationError as error:
        raise CommandError(f"{name!r}: {' '.join(error.messages)}") from None
    user = User.objects.filter(username=name).first()
    if user is None and create_in:
        group = _find_group(create_in)
        user = User.objects.create_user(name)
        user.groups.add(group)
    if user is None:
        raise CommandError(f"There is no user {name}. Add --create viewer or --create operator.")
    if not user.is_active:
        raise CommandError(f"The user {name} is deactivated.")
    if create_in and (user.is_superuser or [g.name for g in user.groups.all()] != [create_in]):
        raise CommandError(f"The user {name} exists already, with other rights than {create_in}.")
    return user


def _find_group(name: str) -> Group:
    groups = {group.name: group for group in Group.objects.order_by("name")}
    if name not in groups:
        known = f"The groups are: {', '.join(groups)}." if groups else "Make one in the admin."
        raise CommandError(printable(f"There is no group {name!r}. {known}"))
    return groups[name]
