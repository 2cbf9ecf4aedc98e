"""Sending spans to a collector, from a thread, with the OpenTelemetry SDK."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult

from pilothouse.tracing import spans

log = logging.getLogger("pilothouse.tracing")

_LAST_EXPORT = 2  # seconds that a stop waits for the collector


class _Exporter(OTLPSpanExporter):
    """Says once that the collector is down. The SDK would say it at each try, with the URL."""

    _is_down = False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = super().export(spans)
        is_down = result is not SpanExportResult.SUCCESS
        if is_down and not self._is_down:
            log.warning(
                "The collector at OTEL_EXPORTER_OTLP_ENDPOINT takes no spans, so they are lost"
            )
        elif self._is_down and not is_down:
            log.info("The collector takes spans again")
        self._is_down = is_down
        return result


@contextmanager
def exporting(operator: str) -> Iterator[None]:
    for name in ("opentelemetry.exporter", "opentelemetry.sdk._shared_internal"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    # OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES have the last word.
    resource = Resource.create({"service.name": operator}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(_Exporter()))
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(provider)  # so that the operator's own spans are sent too
    spans.tracer = provider.get_tracer("pilothouse")
    try:
        yield
    finally:
        spans.tracer = None
        stopping = threading.Thread(target=provider.shutdown, daemon=True)
        stopping.start()
        stopping.join(_LAST_EXPORT)
