"""Django's changepassword, extended to refuse a user of single sign-on."""

import getpass
from typing import Any

from django.contrib.auth.management.commands import changepassword
from django.contrib.auth.models import User
from django.core.management import CommandError

from dashboard.accounts.sso_expiry import is_sso_user, no_password_message


class Command(changepassword.Command):
    def handle(self, *args: Any, **options: Any) -> str | None:
        name = options["username"] or getpass.getuser()
        if is_sso_user(User.objects.filter(username=name).first()):
            raise CommandError(no_password_message(name))
        return super().handle(*args, **options)
