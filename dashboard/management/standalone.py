"""Offers a command that needs no Django set-up to `call_command` and `django-admin` as well."""

import argparse
import sys
from contextlib import redirect_stdout
from typing import Any

from django.core.management import BaseCommand

from dashboard.cli import load_standalone, perform_standalone


class StandaloneCommand(BaseCommand):
    requires_system_checks = []
    name: str

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        command = load_standalone(self.name)
        parser.description = command.HELP
        command.add_arguments(parser)

    def handle(self, *args: str, **options: Any) -> None:
        with redirect_stdout(options.get("stdout") or sys.stdout):
            perform_standalone(self.name, argparse.Namespace(**options))
