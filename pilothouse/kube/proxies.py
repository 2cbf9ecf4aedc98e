"""Chooses a proxy from HTTPS_PROXY, HTTP_PROXY and NO_PROXY, by the same rules as kubectl.

urllib's rules differ: it knows no address ranges, and it sends loopback addresses to the proxy.
"""

import os
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit


def proxy_from_environment(url: str) -> str | None:
    parts = urlsplit(url)
    if not (proxy := _variable(f"{parts.scheme}_proxy")):
        return None
    host, port = parts.hostname or "", str(parts.port or (443 if parts.scheme == "https" else 80))
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return None
    entries = (entry.strip() for entry in _variable("no_proxy").lower().split(","))
    if any(_matches(entry, host, port) for entry in entries):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _variable(name: str) -> str:
    """Read a proxy variable. The upper-case name wins, as in Go."""
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _matches(entry: str, host: str, port: str) -> bool:
    """Match a NO_PROXY entry: `*`, an address range, or a host with an optional port."""
    if entry == "*":
        return True
    address = _address(host)
    if "/" in entry:
        with suppress(ValueError):
            return address is not None and address in ip_network(entry, strict=False)
        return False
    if entry.count(":") == 1 or "]:" in entry:
        entry, _, wanted_port = entry.rpartition(":")
        if wanted_port not in ("", port):
            return False
    if address:
        return address == _address(entry.strip("[]"))
    if entry.startswith((".", "*.")):  # These match only subdomains.
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and f".{host}".endswith(f".{entry}")


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
