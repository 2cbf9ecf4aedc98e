"""The base of the commands that load operators, and the types of their options."""

import argparse
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

from django.core.management.base import BaseCommand, CommandParser

from pilothouse.inputs.address import Address
from pilothouse.kube.kind import DNS_LABEL


class StandaloneCommand(BaseCommand):
    """A command that starts before Django is set up."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        "--force-color",
        "--no-color",
        "--pythonpath",
        "--settings",
        "--traceback",
        "--verbosity",
        "--version",
    }

    def get_version(self) -> str:
        return f"pilothouse {version('pilothouse')}"

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        # An abbreviation that works today could be ambiguous once another option is added.
        return super().create_parser(prog_name, subcommand, allow_abbrev=False, **kwargs)

    def handle(self, *args: str, **options: object) -> None:
        self.perform(argparse.Namespace(**options))

    def perform(self, options: argparse.Namespace) -> None:
        raise NotImplementedError


def address(text: str) -> Address:
    try:
        return Address.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def namespace(text: str) -> str:
    if not DNS_LABEL.fullmatch(text):
        hint = "; repeat the option for several" if "," in text else ""
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a namespace{hint}")
    return text


def https_url(text: str) -> str:
    try:
        url = urlsplit(text)
        valid = url.scheme == "https" and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or url.query or url.fragment or url.username:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form https://HOST[:PORT][/PATH]")
    return text.rstrip("/")


def add_listen_argument(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--listen",
        type=address,
        default=Address("127.0.0.1", 8000),
        metavar="HOST:PORT",
        help="where to serve the dashboard and API (default: %(default)s)",
    )
