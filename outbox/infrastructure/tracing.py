"""The trace that is active at accept, as headers, and whether this process records spans."""

import sys


def trace_headers() -> dict[str, str] | None:
    # An application that traces has imported OpenTelemetry already. One that does not pays one look-up.
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or not trace.get_current_span().get_span_context().is_valid:
        return None
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers)
    return headers


def has_tracer_provider() -> bool:
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        return False
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)
