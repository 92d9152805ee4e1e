"""A relay's Prometheus metrics. Each relay has its own registry, apart from its application's."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from time import monotonic

import prometheus_client
from prometheus_client.core import GaugeMetricFamily

from outbox.application.relay.supervisor import Supervisor
from outbox.application.reports import Overview
from outbox.domain.delivery import ACKNOWLEDGED, Delivery, Limits, Notifier, Outcome
from outbox.domain.destination import KINDS
from outbox.domain.notify import kind_of
from outbox.domain.status import UNFINISHED

MOST_DESTINATIONS = 100
OTHER = "other"
_OUTCOMES = "acknowledged", "unavailable", "refused", "invalid"
_SECONDS = 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60

type Series = tuple[dict[str, prometheus_client.Counter], prometheus_client.Histogram]
type Record = Callable[[str, list[Outcome], float], None]


class Metrics:
    content_type = prometheus_client.CONTENT_TYPE_PLAIN_0_0_4

    def __init__(self) -> None:
        self._registry = registry = prometheus_client.CollectorRegistry()
        self._sends = prometheus_client.Counter(
            "outbox_sends", "Messages that this relay sent.", ["destination", "outcome"], registry=registry
        )
        self._seconds = prometheus_client.Histogram(
            "outbox_send_seconds", "How long a batch took.", ["kind"], buckets=_SECONDS, registry=registry
        )
        self._series: dict[str, Series] = {}

    def counting(self, notifier: Notifier) -> Notifier:
        return _CountedNotifier(notifier, self._record)

    def render(self, supervisor: Supervisor, overview: Overview | None) -> bytes:
        """Without an overview, the figures of the whole outbox are left out."""
        gauges = _Gauges(supervisor, overview)
        return prometheus_client.generate_latest(self._registry) + prometheus_client.generate_latest(gauges)

    def _record(self, destination: str, outcomes: list[Outcome], seconds: float) -> None:
        counters, histogram = self._series.get(destination) or self._new_series(destination)
        histogram.observe(seconds)
        if outcomes.count(ACKNOWLEDGED) == len(outcomes):
            counters["acknowledged"].inc(len(outcomes))
        else:
            for kind, count in Counter(map(type, outcomes)).items():
                counters[kind.__name__.lower()].inc(count)

    def _new_series(self, name: str) -> Series:
        label = name if len(self._series) < MOST_DESTINATIONS else OTHER
        kind = kind_of(name) if kind_of(name) in KINDS else OTHER
        series = {it: self._sends.labels(label, it) for it in _OUTCOMES}, self._seconds.labels(kind)
        if label != OTHER:
            self._series[name] = series
        return series


class _CountedNotifier:
    def __init__(self, notifier: Notifier, record: Record) -> None:
        self._notifier, self._record = notifier, record

    def limits(self, destination: str) -> Limits:
        return self._notifier.limits(destination)

    async def close(self) -> None:
        await self._notifier.close()

    async def send(self, batch: Sequence[Delivery], timeout: float) -> list[Outcome]:
        began = monotonic()
        outcomes = await self._notifier.send(batch, timeout)
        self._record(batch[0].destination, outcomes, monotonic() - began)
        return outcomes


class _Gauges:
    def __init__(self, supervisor: Supervisor, overview: Overview | None) -> None:
        self._supervisor, self._overview = supervisor, overview

    def collect(self) -> Iterator[GaugeMetricFamily]:
        supervisor, overview = self._supervisor, self._overview
        yield _gauge("healthy", "Whether this relay is making progress.", supervisor.trouble is None)
        yield _gauge("houses_held", "Houses that this relay holds.", len(supervisor.leases.held))
        yield _gauge("backlog_readable", "Whether the backlog could be read.", overview is not None)
        if overview:
            yield from _whole_outbox(overview)


def _whole_outbox(overview: Overview) -> Iterator[GaugeMetricFamily]:
    yield _gauge("oldest_due_seconds", "Age of the oldest pending message.", overview.oldest_pending_seconds)
    yield _gauge("houses_unowned", "Houses that no relay holds.", sum(not it.owner for it in overview.houses))
    counts: dict[tuple[str, ...], float] = {
        (str(status),): overview.counts[status] for status in sorted(UNFINISHED)
    }
    yield _labelled("messages", "Unfinished messages.", ["status"], counts)

    backlogs, ages = defaultdict[tuple[str, ...], float](int), defaultdict[tuple[str, ...], float](int)
    # Those in trouble come first, so they keep their names.
    for rank, it in enumerate(overview.destinations):
        labels = it.destination if rank < MOST_DESTINATIONS else OTHER, it.state
        backlogs[labels] += it.backlog
        ages[labels] = max(ages[labels], it.oldest_age_seconds or 0)
    names = ["destination", "state"]
    yield _labelled("destination_backlog", "Messages pending, retrying, held or dead.", names, backlogs)
    yield _labelled("destination_oldest_seconds", "Age of the oldest in the backlog.", names, ages)


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"outbox_{name}", meaning, value)


def _labelled(
    name: str, meaning: str, labels: list[str], values: Mapping[tuple[str, ...], float]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"outbox_{name}", meaning, labels=labels)
    for sample in values.items():
        family.add_metric(*sample)
    return family
