"""The types of the options that several commands take."""

import argparse
from urllib.parse import urlsplit

from pilothouse.inputs.address import Address
from pilothouse.kube.kind import DNS_LABEL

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
        metavar="HOST:PORT",
        help=f"where to serve the dashboard and API (default: {DASHBOARD_ADDRESS})",
    )
