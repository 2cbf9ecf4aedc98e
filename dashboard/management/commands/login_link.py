"""`pilothouse login-link` prints a one-time sign-in link."""

from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from dashboard.accounts.tokens import LOGIN_LINK_LIFETIME, make_login_link
from dashboard.management import terminal, users


class Command(terminal.TerminalCommand):
    help = f"Print a link that signs in once, within {LOGIN_LINK_LIFETIME.seconds // 60} minutes."

    def add_arguments(self, parser: ArgumentParser) -> None:
        users.add_user_arguments(parser)
        parser.add_argument(
            "--url",
            default=settings.PUBLIC_URL or settings.LISTEN_URL or "http://127.0.0.1:8000",
            help="where you reach the dashboard (default: %(default)s)",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        user = users.find_user(options["user"], options["create"])
        self.stdout.write(make_login_link(user.username, options["url"], by=self.actor))
