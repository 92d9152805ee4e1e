"""Deliveries a second over the last minutes, counted from the delivered rows."""

from outbox.domain.instants import SECOND
from outbox.infrastructure.databases.session import Session

SPAN = 300
PERIOD = 3
MOST_ROWS = 500_000


class Throughput:
    """Remembers the periods that it has counted, so each row is read once."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._rates: dict[int, float | None] = {}

    async def read(self) -> list[tuple[int, float | None]]:
        """By each period's start, in seconds since the epoch. None where there were too many to count."""
        # A second's grace for status writes that are still to commit.
        stop = (await self._session.value("now_micros") // SECOND - 1) // PERIOD * PERIOD
        periods = range(stop - SPAN, stop, PERIOD)
        if new := [period for period in periods if period not in self._rates]:
            found = await self._session.rows(
                "deliveries_by_period",
                start=new[0] * SECOND,
                stop=stop * SECOND,
                period=PERIOD * SECOND,
                most=MOST_ROWS,
            )
            counts = {int(period) // SECOND: int(count) for period, count in found}
            cut_off = min(counts) if sum(counts.values()) == MOST_ROWS else 0
            self._rates |= {it: counts.get(it, 0) / PERIOD if it > cut_off else None for it in new}
        self._rates = {period: self._rates[period] for period in periods}
        return list(self._rates.items())
