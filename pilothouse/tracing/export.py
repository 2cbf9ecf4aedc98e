"""Sends spans to a collector, from a thread, with the OpenTelemetry SDK."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult

from pilothouse.tracing import spans
from pilothouse.tracing.fallback import as_fallback

log = logging.getLogger("pilothouse.tracing")

_SHUTDOWN_TIMEOUT = 2  # The seconds for which a shutdown waits for the collector.


class _Exporter(OTLPSpanExporter):
    """Logs one warning when the collector goes down. The SDK would log each try, with the URL."""

    _is_down = False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        try:
            with _muted(OTLPSpanExporter.__module__):
                result = super().export(spans)
        except Exception:  # The exception is not logged, as it may quote the URL or a header.
            result = SpanExportResult.FAILURE
        is_down = result is not SpanExportResult.SUCCESS
        if is_down and not self._is_down:
            log.warning(
                "The collector at OTEL_EXPORTER_OTLP_ENDPOINT does not accept spans, so they are "
                "lost. They are sent over HTTP, usually to port 4318, and not over gRPC."
            )
        elif self._is_down and not is_down:
            log.info("The collector accepts spans again")
        self._is_down = is_down
        return result


@contextmanager
def exporting(operator: str) -> Iterator[None]:
    """Export spans during the block. If an OTEL_* variable is invalid, only log a warning."""
    with ExitStack() as stack:
        try:
            provider = _provider(operator)
            stack.callback(_stop, provider)
            stack.enter_context(as_fallback(provider))
            spans.tracer = provider.get_tracer("pilothouse")
        except Exception as error:
            log.warning("Tracing is off: the SDK refuses an OTEL_* variable: %r", error)
        try:
            yield
        finally:
            spans.tracer = None


def _provider(operator: str) -> TracerProvider:
    # OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES override the operator's name.
    resource = Resource.create({"service.name": operator}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    # The SDK logs a malformed header whole, and such a header is usually an API key.
    with _muted("opentelemetry.util.re") as complaints:
        exporter = _Exporter()
    if complaints:
        raise ValueError("OTEL_EXPORTER_OTLP_HEADERS must be like NAME=VALUE,NAME=VALUE")
    provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider


def _stop(provider: TracerProvider) -> None:
    stopping = threading.Thread(target=provider.shutdown, daemon=True)
    stopping.start()
    stopping.join(_SHUTDOWN_TIMEOUT)


@contextmanager
def _muted(name: str) -> Iterator[list[logging.LogRecord]]:
    """Capture a logger's lines in this thread only, since the operator may use the SDK too."""
    thread = threading.get_ident()
    held: list[logging.LogRecord] = []

    def is_shown(record: logging.LogRecord) -> bool:
        if threading.get_ident() != thread:
            return True
        held.append(record)
        return False

    logger = logging.getLogger(name)
    logger.addFilter(is_shown)
    try:
        yield held
    finally:
        logger.removeFilter(is_shown)
