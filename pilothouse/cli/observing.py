"""Parses `--observe` and `--scrape`, the options for operators that run elsewhere."""

import argparse
from pathlib import Path
from urllib.parse import urlsplit

from pilothouse.inputs.address import split_url
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.observe.targets import ScrapeTarget, metrics_account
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
        help="record every change to objects of this kind, such as deploy or apps/v1/Deployment; "
        "'*.GROUP' is all kinds of an API group, and '*' all custom kinds (repeatable)",
    )
    add(
        "--scrape",
        action="append",
        default=[],
        type=_target,
        metavar="NAME=URL",
        help="show the operator NAME from its controller-runtime or client-go metrics (repeatable)",
    )
    add(
        "--scrape-kubebuilder",
        action="append",
        default=[],
        metavar="NAME",
        help="read NAME's metrics as Kubebuilder serves them: accept a self-signed certificate, "
        "and send a short-lived token that can only read metrics (repeatable)",
    )
    add(
        "--scrape-token-file",
        action="append",
        default=[],
        dest="scrape_token_files",
        metavar="NAME=FILE",
        help="a file with the bearer token for scraping NAME (repeatable)",
    )
    add(
        "--scrape-ca",
        action="append",
        default=[],
        dest="scrape_cas",
        metavar="NAME=FILE",
        help="a file with the CA that signed NAME's certificate (repeatable)",
    )


def targets(options: argparse.Namespace, operator: str) -> list[ScrapeTarget]:
    names = [name for name, _ in options.scrape]
    if len(names) > MAX_TARGETS:
        raise StartupError(f"--scrape is given {len(names)} times; the limit is {MAX_TARGETS}.")
    for name in names:
        if name == operator or names.count(name) > 1:
            raise StartupError(f"Two operators are named {name}. Give --scrape another NAME.")
    tokens = _files_by_name("--scrape-token-file", options.scrape_token_files, names)
    cas = _files_by_name("--scrape-ca", options.scrape_cas, names)
    for name in options.scrape_kubebuilder:
        _check_is_scraped("--scrape-kubebuilder", name, names)
        if name in tokens:
            raise StartupError(
                f"--scrape-kubebuilder gets its own token, so drop --scrape-token-file for {name}."
            )
        if urlsplit(dict(options.scrape)[name]).scheme != "https":
            raise StartupError(f"--scrape-kubebuilder needs an https URL for {name}.")
    accounts = dict.fromkeys(options.scrape_kubebuilder, metrics_account(operator))
    return [
        ScrapeTarget(name, url, tokens.get(name), cas.get(name), accounts.get(name))
        for name, url in options.scrape
    ]


def files(options: argparse.Namespace) -> list[Path]:
    """Return the token and CA files that the options name."""
    return [_named_file(text)[1] for text in (*options.scrape_token_files, *options.scrape_cas)]


def as_arguments(options: argparse.Namespace) -> list[str]:
    """Return these options as arguments for `run`."""
    return [
        *(f"--observe={each}" for each in options.observe),
        *(f"--scrape={name}={url}" for name, url in options.scrape),
        *(f"--scrape-kubebuilder={name}" for name in options.scrape_kubebuilder),
        *(f"--scrape-token-file={each}" for each in options.scrape_token_files),
        *(f"--scrape-ca={each}" for each in options.scrape_cas),
    ]


def _files_by_name(flag: str, given: list[str], names: list[str]) -> dict[str, Path]:
    """Map each scrape target to its file. `NAME=` is optional if there is only one target."""
    by_name: dict[str, Path] = {}
    for name, file in map(_named_file, given):
        if not names:
            raise StartupError(f"{flag} needs --scrape.")
        if not name and len(names) > 1:
            raise StartupError(
                f"There are several --scrape targets, so say which one {file} is for: "
                f"{flag} NAME={file}"
            )
        name = name or names[0]
        _check_is_scraped(flag, name, names)
        if name in by_name:
            raise StartupError(f"{flag} is given twice for {name}.")
        by_name[name] = file
    return by_name


def _named_file(text: str) -> tuple[str, Path]:
    """Split NAME=FILE. The name is empty if the text is only a path."""
    name, has_name, file = text.partition("=")
    return (name, Path(file)) if has_name and "/" not in name else ("", Path(text))


def _check_is_scraped(flag: str, name: str, names: list[str]) -> None:
    if name not in names:
        raise StartupError(f"{flag} names {name}, but no --scrape has that NAME.")


def _kinds(text: str) -> list[KindPattern]:
    try:
        return [KindPattern.parse(each.strip()) for each in text.split(",")]
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _target(text: str) -> tuple[str, str]:
    """Parse NAME=URL. The error messages never quote the URL, because it may hold a secret."""
    name, _, address = text.partition("=")
    if not OPERATOR_NAME.fullmatch(name):
        raise argparse.ArgumentTypeError(
            "give NAME=URL, where NAME is up to 50 lower-case letters, digits and '-'"
        )
    if not (url := split_url(address, "http", "https")) or not address.isprintable():
        raise argparse.ArgumentTypeError(f"the URL of {name} is not like https://HOST:PORT/metrics")
    if "@" in url.netloc:
        raise argparse.ArgumentTypeError(f"the URL of {name} has a user; use --scrape-token-file")
    return name, address
