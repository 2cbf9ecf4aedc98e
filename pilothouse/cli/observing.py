"""The options for operators that run elsewhere: `--observe` and `--scrape`."""

import argparse
from pathlib import Path
from urllib.parse import urlsplit

from pilothouse.inputs.errors import StartupError
from pilothouse.kube.spelling import Spelling
from pilothouse.observe.targets import ScrapeTarget
from pilothouse.registry.manager import OPERATOR_NAME

MAX_TARGETS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("operators that run elsewhere").add_argument
    add(
        "--observe",
        action="extend",
        default=[],
        type=_kinds,
        metavar="KIND",
        help="record each change to these objects: apps/v1/Deployment, or as kubectl spells it "
        "(repeatable)",
    )
    add(
        "--scrape",
        action="append",
        default=[],
        type=_target,
        metavar="NAME=URL",
        help="show the operator NAME from its controller-runtime or client-go metrics (repeatable)",
    )
    add("--scrape-token-file", type=Path, metavar="FILE", help="a bearer token for those URLs")
    add("--scrape-ca", type=Path, metavar="FILE", help="the CA that signed their certificates")


def targets(options: argparse.Namespace, operator: str) -> list[ScrapeTarget]:
    names = [name for name, _ in options.scrape]
    if not names and (options.scrape_token_file or options.scrape_ca):
        raise StartupError("--scrape-token-file and --scrape-ca need --scrape.")
    if len(names) > MAX_TARGETS:
        raise StartupError(f"--scrape is given {len(names)} times; the limit is {MAX_TARGETS}.")
    for name in names:
        if name == operator or names.count(name) > 1:
            raise StartupError(f"Two operators are named {name}. Give --scrape another NAME.")
    files = options.scrape_token_file, options.scrape_ca
    return [ScrapeTarget(name, url, *files) for name, url in options.scrape]


def as_arguments(options: argparse.Namespace) -> list[str]:
    """The same options, for `run`."""
    files = {"--scrape-token-file": options.scrape_token_file, "--scrape-ca": options.scrape_ca}
    return [
        *(f"--observe={each}" for each in options.observe),
        *(f"--scrape={name}={url}" for name, url in options.scrape),
        *(f"{flag}={file}" for flag, file in files.items() if file),
    ]


def _kinds(text: str) -> list[Spelling]:
    try:
        return [Spelling.parse(each.strip()) for each in text.split(",")]
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _target(text: str) -> tuple[str, str]:
    """No error quotes the URL, which may hold a secret."""
    name, _, address = text.partition("=")
    if not OPERATOR_NAME.fullmatch(name):
        raise argparse.ArgumentTypeError(
            "give NAME=URL, where NAME is up to 50 lower-case letters, digits and '-'"
        )
    try:
        url = urlsplit(address)
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not address.isprintable():
        raise argparse.ArgumentTypeError(f"the URL of {name} is not like https://HOST:PORT/metrics")
    if "@" in url.netloc:
        raise argparse.ArgumentTypeError(f"the URL of {name} has a user; use --scrape-token-file")
    return name, address
