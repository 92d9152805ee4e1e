"""Takes orders. Each order and its message commit together, and an embedded relay sends the message."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel, Field, PositiveInt
from sqlalchemy import func, select
from store import Order, engine, sessions

from outbox import Kafka, Relay, TaskMessage
from outbox.aio import accept_task_message

CREDIT_LIMIT = 100_000


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with Relay(os.environ["OUTBOX_DATABASE"], kafka={"bootstrap.servers": os.environ["KAFKA"]}):
        yield
    await engine.dispose()


app = FastAPI(lifespan=lifespan)


class NewOrder(BaseModel):
    customer: str = Field(pattern=r"^[a-z0-9-]{1,64}$")
    cents: PositiveInt = Field(le=CREDIT_LIMIT)


@app.post("/orders", status_code=201)
async def place_order(new: NewOrder) -> dict[str, int]:
    async with sessions.begin() as session:
        session.add(order := Order(customer=new.customer, cents=new.cents))
        await session.flush()
        message = TaskMessage(
            "order.placed",
            Kafka("shop-orders"),
            {"order_id": order.id, "cents": order.cents},
            task_id=f"order-{order.id}-placed",
            ordering_key=order.customer,
        )
        await accept_task_message(session, message)
        owed = await session.scalar(select(func.sum(Order.cents)).where(Order.customer == new.customer))
        if owed > CREDIT_LIMIT:
            # This rolls back the order, and its message with it.
            raise HTTPException(402, "over the credit limit")
        return {"id": order.id}
