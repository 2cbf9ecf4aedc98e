"""Converts a Redis URL from redis-py's form to kombu's, so that one URL suits every client."""

from collections.abc import Callable
from urllib.parse import parse_qsl, quote, urlencode, urlsplit


def _boolean(text: str) -> bool:
    return text.lower() not in ("0", "f", "false", "n", "no")


# kombu takes these options as transport options, and fails if they are in the URL.
_TRANSPORT: dict[str, Callable[[str], object]] = {
    "client_name": str,
    "health_check_interval": int,
    "max_connections": int,
    "retry_on_timeout": _boolean,
    "socket_connect_timeout": float,
    "socket_keepalive": _boolean,
    "socket_timeout": float,
}
# These options only affect how another client reads replies, so they are dropped.
_IGNORED = (
    "decode_responses",
    "encoding",
    "encoding_errors",
    "protocol",
    "socket_read_size",
    "timeout",
)


def for_kombu(text: str) -> tuple[str, dict[str, object]]:
    """Return kombu's URL and transport options.

    If the URL cannot be used, raise a `ValueError` that does not quote the password.
    """
    url = urlsplit(text)
    query = {name: value for name, value in parse_qsl(url.query) if name not in _IGNORED}
    is_socket = url.scheme in ("unix", "redis+socket")
    path, options = url.path, {}
    for name in query.keys() & _TRANSPORT.keys():
        try:
            options[name] = _TRANSPORT[name](query.pop(name))
        except ValueError:
            raise ValueError(f"its option {name} must be a number") from None
    in_path = "" if is_socket else path.strip("/")
    database = query.pop("db", None) or query.pop("virtual_host", None) or in_path or "0"
    if not database.isdecimal():
        raise ValueError("its database must be a number")
    user, password = (quote(query.pop(name, ""), safe="") for name in ("username", "password"))
    netloc = url.netloc if "@" in url.netloc or not password else f"{user}:{password}@{url.netloc}"
    for name in query:
        if not name.startswith("ssl_") and name != "credential_provider":
            raise ValueError(f"its option {name} is not supported")
    if url.scheme == "rediss":
        query.setdefault("ssl_cert_reqs", "required")  # Celery's default checks no certificate.
    if is_socket:
        query["virtual_host"] = database
    scheme, path = ("redis+socket", path) if is_socket else (url.scheme, f"/{database}")
    return f"{scheme}://{netloc}{path}?{urlencode(query)}".rstrip("?"), options
