"""The shop's tables. Run this file to create them, and the outbox's."""

import asyncio
import os

from sqlalchemy import make_url
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

import outbox.aio

engine = create_async_engine(make_url(os.environ["OUTBOX_DATABASE"]).set(drivername="postgresql+asyncpg"))
sessions = async_sessionmaker(engine)


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    customer: Mapped[str]
    cents: Mapped[int]


class Invoice(Base):
    __tablename__ = "invoices"
    id: Mapped[int] = mapped_column(primary_key=True)
    order_id: Mapped[int]
    cents: Mapped[int]


async def create_tables() -> None:
    async with engine.begin() as conn:
        await conn.run_sync(Base.metadata.create_all)
        await outbox.aio.migrate(conn)
    await engine.dispose()


if __name__ == "__main__":
    asyncio.run(create_tables())
