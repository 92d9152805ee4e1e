"""A relay's lanes: making and retiring them, and keeping them to the houses that it holds."""

from collections.abc import Callable, Mapping, Sequence
from time import monotonic

from outbox.application.pace import Alarm
from outbox.application.relay.lane import Lane
from outbox.application.relay.ports import Outage
from outbox.application.relay.shared import Shared
from outbox.domain.delivery import Delivery, Limits, Notifier, Outcome, Unavailable
from outbox.domain.notify import kind_of
from outbox.domain.policy import Policy

RETIRE_SECONDS = 60.0
# How long every lane stops for a handover, before all but the slow ones carry on.
HANDOVER_PATIENCE = 2.0


class NotConfigured:
    """Stands in for a notifier that this relay lacks. Its messages wait for a relay that has it."""

    def limits(self, destination: str) -> Limits:
        return Limits(batch=1, concurrency=1, timeout=1.0)

    async def send(self, batch: Sequence[Delivery], timeout: float) -> list[Outcome]:
        kind = kind_of(batch[0].destination)
        setting = "app" if kind == "handler" else kind
        return [Unavailable(f"{kind} is not configured in this relay: start it with --{setting}")] * len(
            batch
        )

    async def close(self) -> None:
        pass


class Lanes:
    def __init__(
        self, notifiers: Mapping[str, Notifier], policy_of: Callable[[str], Policy], shared: Shared
    ) -> None:
        self._notifiers, self._policy_of, self._shared = notifiers, policy_of, shared
        self.by_destination: dict[str, Lane] = {}
        # Lanes that want a read, in turn, and the scanner's alarm.
        self.hungry: dict[Lane, None] = {}
        self.alarm = Alarm()
        self._reported: dict[str, float] = {}
        self._handing_over_since: float | None = None
        self._slow: set[Lane] = set()

    def may_have_work(self, destination: str) -> None:
        if (lane := self.by_destination.get(destination)) is None:
            notifier = self._notifiers.get(kind_of(destination)) or NotConfigured()
            lane = Lane(destination, notifier, self._policy_of(destination), self._shared, self._has_room)
            lane.serve(self._houses_for(lane))
            self.by_destination[destination] = lane
        if lane.houses and not lane.circuit.paused:
            lane.intake.wanted |= lane.houses
            self.hungry[lane] = None

    def follow_leases(self, *, stale: bool = False, leaving: bool = False) -> frozenset[int]:
        """Returns the surplus houses that have nothing in flight, and so can go with no duplicates."""
        now, surplus = monotonic(), self._shared.leases.surplus
        if not surplus:
            self._handing_over_since = None
            self._slow.clear()
        elif self._handing_over_since is None:
            if leaving or not any(self._busy(lane) for lane in self._slow):
                self._handing_over_since = now
        elif not leaving and now > self._handing_over_since + HANDOVER_PATIENCE:
            self._slow |= set(filter(self._busy, self.by_destination.values()))
            self._handing_over_since = None

        for lane in list(self.by_destination.values()):
            lane.serve(self._houses_for(lane), stale=stale)
            if lane.idle and not lane.circuit.paused and now > lane.active_at + RETIRE_SECONDS:
                lane.serve(frozenset(), stale=True)
                del self.by_destination[lane.destination]
        if self._handing_over_since is None:
            return frozenset()
        return surplus.difference(*map(self._busy, self.by_destination.values()))

    def outages(self) -> tuple[list[Outage], list[str]]:
        """The outages that are news, and the destinations whose outage is over."""
        now = monotonic()
        paused = {name: lane for name, lane in self.by_destination.items() if lane.circuit.paused}
        ended = [name for name in self._reported if name not in paused]
        current = [
            Outage(name, lane.last_error, now - since, max(lane.circuit.probe_at - now, 0) + RETIRE_SECONDS)
            for name, lane in paused.items()
            if (since := lane.circuit.paused_since) and self._reported.get(name) != lane.circuit.probe_at
        ]
        self._reported = {name: lane.circuit.probe_at for name, lane in paused.items()}
        return current, ended

    def _houses_for(self, lane: Lane) -> frozenset[int]:
        leases = self._shared.leases
        if lane.destination in leases.paused_destinations:
            return frozenset()
        if self._handing_over_since is not None or lane in self._slow:
            return leases.held - leases.surplus
        return leases.held

    def _busy(self, lane: Lane) -> set[int]:
        return {house for house in self._shared.leases.surplus if lane.backlog.known.get(house)}

    def _has_room(self, lane: Lane) -> None:
        if lane.intake.wanted:
            self.hungry[lane] = None
        if self.hungry:
            self.alarm.ring()
