"""Continues, through each send, the trace that was active at accept."""

from collections.abc import Sequence
from contextlib import nullcontext

from msgspec.structs import replace
from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from outbox.domain.delivery import Delivery, Failure, Limits, Notifier, Outcome
from outbox.domain.notify import kind_of

_PROPAGATOR = TraceContextTextMapPropagator()


class TracedNotifier:
    """Gives each message that carries a trace a producer span, which its consumer sees as the parent."""

    def __init__(self, notifier: Notifier) -> None:
        self._notifier, self._tracer = notifier, trace.get_tracer("outbox")

    def limits(self, destination: str) -> Limits:
        return self._notifier.limits(destination)

    async def close(self) -> None:
        await self._notifier.close()

    async def send(self, batch: Sequence[Delivery], timeout: float) -> list[Outcome]:
        spans = {
            index: self._start(message)
            for index, message in enumerate(batch)
            if message.headers and "traceparent" in message.headers
        }
        if not spans:
            return await self._notifier.send(batch, timeout)
        traced = list(batch)
        for index, span in spans.items():
            traced[index] = _under(span, batch[index])
        # A handler is given one message at a time. An exception's text may hold a secret.
        current = (
            trace.use_span(spans[0], record_exception=False, set_status_on_exception=False)
            if len(batch) == 1
            else nullcontext()
        )
        try:
            with current:
                outcomes = await self._notifier.send(traced, timeout)
            for index, span in spans.items():
                if isinstance(outcome := outcomes[index], Failure):
                    span.set_attribute("error.type", type(outcome).__name__.lower())
                    span.set_status(StatusCode.ERROR, outcome.reason)
            return outcomes
        finally:
            for span in spans.values():
                span.end()

    def _start(self, message: Delivery) -> Span:
        return self._tracer.start_span(
            f"send {message.destination}",
            _PROPAGATOR.extract(message.headers or {}),
            SpanKind.PRODUCER,
            {
                "messaging.system": kind_of(message.destination),
                "messaging.operation.name": "send",
                "messaging.operation.type": "send",
                "messaging.destination.name": message.destination,
                "messaging.message.id": message.task_id,
                "outbox.task_name": message.task_name,
                "outbox.attempt": message.attempts + 1,
            },
        )


def _under(span: Span, message: Delivery) -> Delivery:
    """A copy, so that the next attempt is this one's sibling and not its child."""
    headers = dict(message.headers or {})
    _PROPAGATOR.inject(headers, trace.set_span_in_context(span))
    return replace(message, headers=headers)
