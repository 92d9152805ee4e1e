"""The trace that is active at accept, as headers, and whether this process records spans."""

import sys


def trace_headers() -> dict[str, str] | None:
    # An application that traces has imported OpenTelemetry already. One that does not pays one look-up.
    if "opentelemetry.trace" not in sys.modules:
        return None
    # Unlike the entry in `sys.modules`, this waits if another thread is still importing it.
    import opentelemetry.trace

    if not opentelemetry.trace.get_current_span().get_span_context().is_valid:
        return None
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers)
    return headers


def has_tracer_provider() -> bool:
    if "opentelemetry.trace" not in sys.modules:
        return False
    from opentelemetry import trace

    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)
