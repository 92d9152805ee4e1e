"""Taking the rows behind a failed message out of the scan, and bringing them back.

Both skip a row that is locked. The next scan or sweep comes back to it.
"""

from collections.abc import Collection, Iterable

from outbox.infrastructure.databases.session import Row, Session
from outbox.infrastructure.repositories.locks import locked_elsewhere
from outbox.infrastructure.repositories.rows import chunks, grouped

# However long a key's line has grown, a transaction stays short. Sweeps release the rest.
MOST_RELEASED = 5000


async def hold(session: Session, ids: Collection[str]) -> set[str]:
    """Returns those that it held."""
    free = set(ids) - await locked_elsewhere(session, ids)
    for chunk in chunks(free):
        await session.run("hold", ids=chunk)
    return free


async def unhold(session: Session, keys: Iterable[tuple[str, str]]) -> int:
    """Release the first rows held on each destination and key."""
    held: list[Row] = []
    for destination, its_keys in grouped(keys).items():
        for chunk in chunks(its_keys):
            if room := MOST_RELEASED - len(held):
                held += await session.rows("first_held", destination=destination, keys=chunk, most=room)
    for rows in chunks(held):
        await session.run("unhold", ids=[row[0] for row in rows], positions=[row[1] for row in rows])
    return len(held)
