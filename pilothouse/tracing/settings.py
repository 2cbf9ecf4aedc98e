"""Whether the OTEL_* variables ask for spans, and can be followed."""

import os
from importlib.util import find_spec
from urllib.parse import urlsplit

from pilothouse.inputs.errors import StartupError


def wants_spans() -> bool:
    """Raises `StartupError`, naming the variable. Its value may hold a password."""
    name, endpoint = _variable("ENDPOINT")
    is_off = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    if not endpoint or is_off or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        return False
    if not _is_url(endpoint):
        raise StartupError(f"{name} must be a URL such as http://collector:4318.")
    protocol_name, protocol = _variable("PROTOCOL")
    if protocol not in ("", "http/protobuf"):
        raise StartupError(f"{protocol_name} must be http/protobuf, which is usually on port 4318.")
    try:
        find_spec("opentelemetry.exporter.otlp.proto.http.trace_exporter")
    except ModuleNotFoundError:
        raise StartupError(
            f"{name} needs the otel extra: in a checkout of Pilothouse, run pip install '.[otel]'."
        ) from None
    return True


def _variable(suffix: str) -> tuple[str, str]:
    """The one for traces wins over the one for everything."""
    names = f"OTEL_EXPORTER_OTLP_TRACES_{suffix}", f"OTEL_EXPORTER_OTLP_{suffix}"
    name = names[0] if os.environ.get(names[0]) else names[1]
    return name, os.environ.get(name, "").strip()


def _is_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
