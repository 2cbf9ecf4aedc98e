"""Wraps a command that needs no Django, so that `call_command` and `django-admin` can run it."""

import argparse
import sys
from contextlib import redirect_stdout
from typing import Any

from django.core.management import BaseCommand, CommandParser

from dashboard.cli import load_standalone, perform_standalone


class Command(BaseCommand):
    requires_system_checks = []

    def create_parser(self, prog_name: str, subcommand: str, **options: Any) -> CommandParser:
        self.name, command = subcommand, load_standalone(subcommand)
        parser = super().create_parser(prog_name, subcommand, conflict_handler="resolve", **options)
        command.add_arguments(parser)
        return parser

    def handle(self, *args: str, **options: Any) -> None:
        with redirect_stdout(options.get("stdout") or sys.stdout):
            perform_standalone(self.name, argparse.Namespace(**options))
