"""Decides from the OTEL_* environment variables whether to export spans."""

import logging
import os
from importlib import import_module

from pilothouse.inputs.address import split_url

log = logging.getLogger("pilothouse.tracing")


def wants_spans() -> bool:
    """Whether tracing is configured. Invalid variables log a warning and turn tracing off.

    Platforms inject these variables into every Pod, so they must never stop an operator.
    """
    _, endpoint = _variable("ENDPOINT")
    is_off = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    if not endpoint or is_off or _exporters() == ["none"]:
        return False
    if problem := _variable_problem() or _import_problem():
        log.warning("Tracing is off: %s", problem)
    return not problem


def _variable_problem() -> str | None:
    """Describe the first invalid variable, without its value, which may hold a password."""
    name, endpoint = _variable("ENDPOINT")
    if not split_url(endpoint, "http", "https"):
        return f"{name} must be a URL such as http://collector:4318."
    name, protocol = _variable("PROTOCOL")
    if protocol.lower() not in ("", "http/protobuf"):
        return f"{name} must be http/protobuf, which is usually on port 4318."
    if "otlp" not in _exporters():
        return "OTEL_TRACES_EXPORTER must include otlp."
    return None


def _import_problem() -> str | None:
    try:
        import_module("pilothouse.tracing.export")
    except ModuleNotFoundError:
        return "it needs the otel extra. In a checkout of Pilothouse, run pip install '.[otel]'."
    except Exception as error:  # The SDK reads some variables when it is imported.
        return f"the OpenTelemetry SDK does not load: {error!r}"
    return None


def _exporters() -> list[str]:
    return os.environ.get("OTEL_TRACES_EXPORTER", "").lower().replace(",", " ").split() or ["otlp"]


def _variable(suffix: str) -> tuple[str, str]:
    """Return the name and value of a setting. The variable for traces overrides the general one."""
    names = f"OTEL_EXPORTER_OTLP_TRACES_{suffix}", f"OTEL_EXPORTER_OTLP_{suffix}"
    name = names[0] if os.environ.get(names[0]) else names[1]
    return name, os.environ.get(name, "").strip()
