"""Parses a command's arguments without Django, and validates the shared options."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version
from types import ModuleType

from pilothouse.cache.namespaces import check_pattern
from pilothouse.cli.shell_expansion import expanded_star_problem
from pilothouse.inputs.address import Address, split_url
from pilothouse.inputs.durations import parse_go_duration, seconds
from pilothouse.kube.kind import DNS_LABEL
from pilothouse.reports.canaries import MAX_CANARY
from pilothouse.reports.clusters import CLUSTER_NAME
from pilothouse.reports.health import DEFAULT_PROGRESS_DEADLINE

DASHBOARD_ADDRESS = Address("127.0.0.1", 8000)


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


def namespace_pattern(text: str) -> str:
    """Accept the name of a namespace, or one of kopf's patterns, such as `shop-*,!shop-test`."""
    try:
        return check_pattern(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def module(text: str) -> str:
    if text.endswith(".py") or not all(part.isidentifier() for part in text.split(".")):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a module, such as shop.main")
    return text


def cluster_name(text: str) -> str:
    if not CLUSTER_NAME.fullmatch(text):
        raise argparse.ArgumentTypeError(
            f"{text!r} cannot name a cluster: use up to 63 of a-z, 0-9, '-', '.' and '_', "
            "with a letter or digit at each end"
        )
    return text


def revision(text: str) -> str:
    if not (text.strip() and text.isprintable() and len(text) <= 200):
        raise argparse.ArgumentTypeError("a revision is 1 to 200 printable characters")
    return text.strip()


def positive_duration(text: str) -> float:
    try:
        return seconds(parse_go_duration(text), "the duration")
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not usable: {error}") from None


def https_url(text: str) -> str:
    if not (url := split_url(text, "https")) or url.query or url.fragment or url.username:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form https://HOST[:PORT][/PATH]")
    return text.rstrip("/")


def add_cluster_arguments(parser: argparse._ActionsContainer) -> None:
    add = parser.add_argument
    add(
        "--kubeconfig",
        metavar="FILE",
        help="the kubeconfig to use (default: kubectl's, or else the Pod's service account)",
    )
    add("--context", metavar="NAME", help="the kubeconfig context to use")
    add(
        "-n",
        "--namespace",
        action="append",
        default=[],
        type=namespace_pattern,
        metavar="NAME",
        help="watch only this namespace, or those that match a pattern such as "
        "'shop-*,!shop-test' (repeatable; default: all)",
    )
    add("-A", "--all-namespaces", action="store_true", help="watch all namespaces")


def add_listen_argument(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--listen",
        type=address,
        metavar="HOST:PORT",
        help=f"where to serve the dashboard and API (default: {DASHBOARD_ADDRESS})",
    )


def add_progress_deadline_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--progress-deadline",
        type=positive_duration,
        default=DEFAULT_PROGRESS_DEADLINE,
        metavar="DURATION",
        help="how long an object may show no progress before it is degraded, unless its "
        f"controller sets its own deadline (default: {DEFAULT_PROGRESS_DEADLINE / 60:g}m)",
    )


def add_canary_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--canary",
        type=_canary_size,
        metavar="N",
        help="pause a controller once a new revision has changed the children of N objects that "
        "nobody edited",
    )


def _canary_size(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and 0 < int(text) <= MAX_CANARY):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {MAX_CANARY}")
    return int(text)


def make_parser(name: str, command: ModuleType) -> argparse.ArgumentParser:
    # An abbreviation that works today could be ambiguous once another option is added.
    parser = argparse.ArgumentParser(
        f"pilothouse {name}", allow_abbrev=False, conflict_handler="resolve"
    )
    parser.description = command.HELP

    # Accept the standard options of Django's commands, since `manage.py` offers these commands too.
    add, hidden = parser.add_argument, argparse.SUPPRESS
    add("--version", action="version", version=version_line(), help=hidden)
    add("-v", "--verbosity", type=int, choices=range(4), help=hidden)
    for flag in ("--settings", "--pythonpath"):
        add(flag, help=hidden)
    for flag in ("--traceback", "--no-color", "--force-color"):
        add(flag, action="store_true", help=hidden)
    command.add_arguments(parser)  # `run` redefines -v as kopf's --verbose.
    return parser


def parse(name: str, command: ModuleType, words: Sequence[str]) -> argparse.Namespace:
    parser = make_parser(name, command)
    words, for_script = _split_off_script_arguments(list(words))
    if problem := expanded_star_problem(words):
        parser.error(problem)
    options = parser.parse_intermixed_args(words)
    options.script_arguments = for_script
    if vars(options).get("needs_operator") and not options.operators:
        parser.error("name an OPERATOR, or a module with -m")
    if options.pythonpath:
        sys.path.insert(0, options.pythonpath)
    return options


def _split_off_script_arguments(words: list[str]) -> tuple[list[str], list[str]]:
    end = words.index("--") if "--" in words else len(words)
    return (words[:end], words[end + 1 :]) if "--as-script" in words[:end] else (words, [])


def version_line() -> str:
    return f"pilothouse {version('pilothouse')}"
