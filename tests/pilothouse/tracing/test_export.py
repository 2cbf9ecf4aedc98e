"""Tracing never stops an operator, and never takes the place of the operator's own provider."""

import logging
import sys

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.util._once import Once

from pilothouse.tracing import spans
from pilothouse.tracing.export import exporting
from pilothouse.tracing.settings import wants_spans
from tests.support.command import closed_port


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", None)
    monkeypatch.setattr(trace, "_TRACER_PROVIDER_SET_ONCE", Once())
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{closed_port()}")


@pytest.fixture
def sent(monkeypatch):
    """The names of the spans that go to the collector."""
    names = []

    def export(self, spans):
        names.extend(span.name for span in spans)
        return SpanExportResult.SUCCESS

    monkeypatch.setattr(OTLPSpanExporter, "export", export)
    return names


def is_traced():
    if not wants_spans():
        return False
    with exporting("shop"):
        return spans.begin() is not None


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("EXPORTER_OTLP_ENDPOINT", "user:hunter2@host:4317", "_ENDPOINT must be a URL"),
        ("EXPORTER_OTLP_TRACES_PROTOCOL", "grpc", "_TRACES_PROTOCOL must be http/protobuf"),
        ("TRACES_EXPORTER", "zipkin", "OTEL_TRACES_EXPORTER must include otlp"),
        ("EXPORTER_OTLP_HEADERS", "api-key: hunter2", "_HEADERS must be like NAME=VALUE"),
        ("BSP_MAX_QUEUE_SIZE", "0", "max_queue_size must be a positive integer"),
        ("SPAN_ATTRIBUTE_COUNT_LIMIT", "many", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT must be"),
        ("PYTHON_TRACER_PROVIDER", "absent", "the SDK refuses an OTEL_* variable"),
    ],
)
def test_a_bad_variable_gives_a_warning_and_no_spans(monkeypatch, caplog, name, value, said):
    assert is_traced()
    monkeypatch.setenv(f"OTEL_{name}", value)
    assert not is_traced()
    assert caplog.messages[-1].startswith("Tracing is off")
    assert said in caplog.messages[-1]
    assert "hunter2" not in caplog.text


def test_a_missing_extra_gives_a_warning_and_no_spans(monkeypatch, caplog):
    monkeypatch.delitem(sys.modules, "pilothouse.tracing.export")
    monkeypatch.setitem(sys.modules, OTLPSpanExporter.__module__, None)
    assert not is_traced()
    assert "needs the otel extra" in caplog.text


def set_own_provider():
    provider, received = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(received))
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    trace.set_tracer_provider(provider)
    assert trace.get_tracer_provider() is provider
    return lambda: [span.name for span in received.get_finished_spans()]


def test_a_provider_set_at_import_gets_the_operators_spans(sent):
    received = set_own_provider()
    with exporting("shop"):
        trace.get_tracer("shop").start_span("own").end()
        spans.begin().end()
    assert (received(), sent) == (["own"], ["run"])


def test_a_provider_set_later_gets_the_operators_spans_from_then_on(sent):
    tracer = trace.get_tracer("shop")
    with exporting("shop"):
        tracer.start_span("before").end()
        received = set_own_provider()
        with tracer.start_as_current_span("after"):
            spans.begin().end()
    trace.get_tracer("shop").start_span("at exit").end()
    assert (received(), sent) == (["after", "at exit"], ["before", "run"])


def test_only_our_exporters_errors_are_kept_out_of_the_log(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.1")
    with exporting("shop"):
        logging.getLogger(OTLPSpanExporter.__module__).error("The operator's exporter failed")
        spans.begin().end()
    assert [message.partition(",")[0] for message in caplog.messages] == [
        "The operator's exporter failed",
        "The collector at OTEL_EXPORTER_OTLP_ENDPOINT does not accept spans",
    ]
