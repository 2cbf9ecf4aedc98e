"""Django's createsuperuser, extended to explain why a name is refused."""

from typing import Any

from django.contrib.auth.management.commands import createsuperuser
from django.core.management import CommandError

from core_app.validation import ActionError


class Command(createsuperuser.Command):
    def handle(self, *args: Any, **options: Any) -> None:
        try:
            super().handle(*args, **options)
        except ActionError as error:
            raise CommandError(error) from None
