"""Creates spans. These functions do nothing until `export.exporting` has set a tracer."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pilothouse.reports.records import CONVERT, FAILURES, AdmissionRecord, ReconcileRecord

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

tracer: "Tracer | None" = None


def begin(headers: Mapping[str, str] | None = None, *, at: float | None = None) -> "Span | None":
    """Start the span of a run, or of an admission if `headers` are given. `finish` names it."""
    if tracer is None:
        return None
    from opentelemetry.context import Context
    from opentelemetry.trace import SpanKind
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    # A run starts a trace of its own, whichever task happened to dispatch it.
    parent = TraceContextTextMapPropagator().extract(headers or {}, Context())
    kind = SpanKind.INTERNAL if headers is None else SpanKind.SERVER
    return tracer.start_span("run", parent, kind, start_time=int(at * 1e9) if at else None)


def inside(span: "Span | None") -> AbstractContextManager[object]:
    """Make the span the parent of spans in the block, and in the tasks and threads it starts."""
    if span is None:
        return nullcontext()
    from opentelemetry.trace import use_span

    # Exceptions are not recorded, because their text may quote an object.
    return use_span(span, record_exception=False, set_status_on_exception=False)


def finish(span: "Span | None", record: ReconcileRecord | AdmissionRecord) -> None:
    """End the span with the record's name and outcome, and set the record's `trace_id`."""
    if span is None:
        return
    from opentelemetry.trace import StatusCode

    about: dict[str, str | int | bool] = {
        "api_version": record["api_version"],
        "kind": record["kind"],
        "name": record["name"],
    }
    if record["type"] == "reconcile":
        span.update_name(f"reconcile {record['controller']}")
        about |= {"controller": record["controller"], "outcome": record["outcome"]}
        about["attempt"] = record["attempt"]
        has_failed = record["outcome"] in FAILURES
    else:
        span.update_name("convert" if record["operation"] == CONVERT else f"admit {record['path']}")
        about |= {"operation": record["operation"], "allowed": record["allowed"]}
        about["code"] = record["code"]
        has_failed = not (0 < record["code"] < 500 or record["denied"])
    span.set_attributes({f"pilothouse.{name}": value for name, value in about.items()})
    span.set_attribute("k8s.namespace.name", record["namespace"])
    if has_failed:
        span.set_status(StatusCode.ERROR)
    context = span.get_span_context()
    record["trace_id"] = f"{context.trace_id:032x}" if context.trace_flags.sampled else ""
    span.end()


def add_if_missing(record: ReconcileRecord | AdmissionRecord) -> None:
    """Create the span for a record that has none, such as that of a kopf handler."""
    if tracer is not None and record["trace_id"] is None:
        finish(
            begin(None if record["type"] == "reconcile" else {}, at=record["started_at"]), record
        )


class ApiCall:
    def __init__(self) -> None:
        self.headers: dict[str, str] = {}  # These headers let the API server join the trace.
        self.status = 0


@contextmanager
def api_call(method: str, server: str, path: str) -> Iterator[ApiCall]:
    call = ApiCall()
    if tracer is None:
        yield call
        return
    from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    attributes = {
        "http.request.method": method,
        "server.address": urlsplit(server).hostname or "",
        "url.path": path.partition("?")[0],  # The query may hold the values of labels.
    }
    span = tracer.start_span(method, kind=SpanKind.CLIENT, attributes=attributes)
    TraceContextTextMapPropagator().inject(call.headers, set_span_in_context(span))
    try:
        yield call
    finally:
        if call.status:
            span.set_attribute("http.response.status_code", call.status)
        if not 0 < call.status < 400:
            span.set_status(StatusCode.ERROR)
        span.end()
