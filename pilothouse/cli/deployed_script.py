"""Adapts `manifests` to an operator that starts kopf itself."""

import argparse
import dataclasses
import itertools
import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from pilothouse.cli.kopf_options import namespaces_of_call
from pilothouse.deployment.installation import Installation
from pilothouse.inputs.address import Address
from pilothouse.inputs.errors import StartupError

logger = logging.getLogger("pilothouse")


def with_script(install: Installation, options: argparse.Namespace) -> Installation:
    """Return the installation with the arguments that its pod needs to run the script."""
    if not (call := options.script.call):
        return install
    _check_peering(install, call.arguments)
    words = list(_overrides(install, call.arguments))
    if options.as_script:
        words.append("--as-script")
    if options.script_arguments:
        words += ["--", *options.script_arguments]
    namespaces = [] if install.watch_namespaces else namespaces_of_call(call.arguments)
    return dataclasses.replace(install, last_arguments=words, script_namespaces=namespaces)


def _check_peering(install: Installation, own: Mapping[str, Any]) -> None:
    if own.get("standalone"):
        if install.kopf.peers:
            raise StartupError("The script gives kopf standalone=True, so it cannot use peering.")
    elif (own.get("peering_name") or own.get("priority")) and not install.kopf.peers:
        logger.warning(
            "The pod runs with --standalone, which turns the script's peering off. "
            "To keep it, give --peering or --priority."
        )


def _overrides(install: Installation, own: Mapping[str, Any]) -> Iterator[str]:
    """Yield options that override the script's arguments to kopf, if the pod needs other values.

    The only such case is a liveness endpoint on a port that Pilothouse uses.
    """
    if install.kopf.liveness:
        return
    url, taken = own.get("liveness_endpoint", ""), install.ports.values()
    with suppress(ValueError):  # The script gives no URL, or a URL that `run` will reject.
        if (address := Address.from_url(url)).port in taken:
            free = next(port for port in itertools.count(address.port) if port not in taken)
            moved = urlsplit(url)._replace(netloc=str(address._replace(port=free))).geturl()
            logger.warning(
                "Pilothouse uses port %d, so kopf's probes move to %s.", address.port, moved
            )
            yield f"--liveness={moved}"
