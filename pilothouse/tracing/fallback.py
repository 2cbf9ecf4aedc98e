"""Sends the operator's own spans along with ours, until the operator sets a tracer provider."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace


@contextmanager
def as_fallback(provider: trace.TracerProvider) -> Iterator[None]:
    """Make `provider` the global one in a way that `set_tracer_provider` can still replace."""
    fallback = _FallbackProvider(provider)
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        # set_tracer_provider works once in a process, and that one call belongs to the operator.
        trace._TRACER_PROVIDER = fallback
    try:
        yield
    finally:
        if trace.get_tracer_provider() is fallback:
            trace._TRACER_PROVIDER = None


class _FallbackProvider(trace.ProxyTracerProvider):
    """A provider that looks unset to other code, because it subclasses the proxy provider."""

    def __init__(self, provider: trace.TracerProvider) -> None:
        self._provider = provider

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        def find_tracer() -> trace.Tracer:
            current = trace.get_tracer_provider()
            return (self._provider if current is self else current).get_tracer(*args, **kwargs)

        return _LateTracer(find_tracer)


class _LateTracer(trace.Tracer):
    """Looks up the provider for each span, because code keeps its tracers for a long time."""

    def __init__(self, find_tracer: Callable[[], trace.Tracer]) -> None:
        self._find_tracer = find_tracer

    def start_span(self, *args: Any, **kwargs: Any) -> trace.Span:
        return self._find_tracer().start_span(*args, **kwargs)

    def start_as_current_span(self, *args: Any, **kwargs: Any) -> Any:
        return self._find_tracer().start_as_current_span(*args, **kwargs)
