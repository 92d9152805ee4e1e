"""Installing and upgrading the tables."""

from contextlib import suppress

from outbox.domain.errors import SchemaError, SettingsError
from outbox.domain.house import check_house_count, house_number
from outbox.domain.status import UNFINISHED
from outbox.infrastructure.databases.session import Session
from outbox.infrastructure.databases.statements import split_script


async def installed_version(session: Session) -> int:
    version = int(await session.value("schema_version")) if await session.value("has_tables") else 0
    if version > (newest := max(session.executor.dialect.migrations())):
        raise SchemaError(
            f"the tables are at version {version}, and this outbox knows only {newest}:"
            " upgrade local-task-message"
        )
    return version


async def check_schema(session: Session) -> None:
    version = await installed_version(session)
    if version < max(session.executor.dialect.migrations()):
        problem = f"are at the older version {version}" if version else "are missing"
        raise SchemaError(f"the outbox's tables {problem}: run `outbox migrate`")


async def upgrade(session: Session, house_count: int | None) -> list[int]:
    """Apply what is missing, in the session's transaction. Returns the versions applied."""
    if house_count is not None:
        check_house_count(house_count)
    await session.run("lock_schema")
    try:
        applied = await _apply(session, house_count)
    except BaseException:
        # MySQL's lock outlasts the transaction.
        with suppress(Exception):
            await session.run("unlock_schema")
        raise
    await session.run("unlock_schema")
    return applied


async def _apply(session: Session, house_count: int | None) -> list[int]:
    version = await installed_version(session)
    missing = {
        number: text for number, text in session.executor.dialect.migrations().items() if number > version
    }
    for text in missing.values():
        for sql in split_script(text):
            await session.executor.execute(sql, ())
    if house_count is not None:
        await _set_house_count(session, house_count)
    return list(missing)


async def _set_house_count(session: Session, count: int) -> None:
    if count == (before := await session.value("house_count_now")):
        return
    await session.run("lock_messages")
    for status in UNFINISHED:
        for key, lowest, highest in await session.rows("unfinished_keys", status=[status]):
            if not lowest == highest == house_number(key, count):
                raise SettingsError(
                    f"with {count} houses the key {key!r} would move away from its {status} messages:"
                    " deliver or cancel them first"
                )
    added = [{"house_number": house} for house in range(before, count)]
    await session.run("set_house_count", count=count, added=added)
