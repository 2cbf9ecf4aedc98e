"""`pilothouse token` creates, lists and revokes API tokens."""

from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError
from django.db import transaction

from dashboard.accounts.tokens import create_token, revoke_token, usable_tokens
from dashboard.management import terminal, users
from dashboard.management.tables import table
from dashboard.models import ApiToken


class Command(terminal.TerminalCommand):
    help = "Print a new API token, which has its user's rights. Or list tokens, or revoke one."

    def add_arguments(self, parser: ArgumentParser) -> None:
        users.add_user_arguments(parser)
        parser.add_argument("--name", default="terminal", help="what the token is for")
        parser.add_argument(
            "--for",
            dest="expires_at",
            type=terminal.expiry,
            metavar="DURATION",
            help="expire after this long, such as 90d",
        )
        instead = parser.add_mutually_exclusive_group()
        instead.add_argument("--list", action="store_true", help="list usable tokens")
        instead.add_argument("--revoke", type=int, metavar="ID", help="revoke a listed token")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["list"]:
            self._list(options["user"])
        elif options["revoke"] is not None:
            self._revoke(options["revoke"])
        else:
            with transaction.atomic():
                user = users.find_user(options["user"], options["create"])
                _, secret = create_token(
                    user, options["name"], by=self.actor, expires_at=options["expires_at"]
                )
            self.stdout.write(secret)

    def _list(self, username: str | None) -> None:
        tokens = usable_tokens().select_related("user")
        if username:
            tokens = tokens.filter(user=users.find_user(username))
        rows = [("ID", "USER", "LAST USED", "NAME")]
        for token in tokens:
            used = f"{token.last_used_at:%Y-%m-%d %H:%M}" if token.last_used_at else "never"
            rows.append((str(token.pk), token.user.username, used, token.name))
        self.stdout.write(table(rows))

    def _revoke(self, pk: int) -> None:
        if not (token := ApiToken.objects.filter(pk=pk).first()):
            raise CommandError(f"No token has the id {pk}. --list shows the ids.")
        changed = revoke_token(token, by=self.actor)
        self.stdout.write(f"Token {pk} {'is now' if changed else 'was already'} revoked.")
