"""A, then B and C, then D, over Kafka, with a consumer that reports each step through `complete_task`.

With a relay running: python diamond_flow.py DATABASE_URL KAFKA_ADDRESS TOPIC COUNT
"""

import sys
from datetime import timedelta

import psycopg
from confluent_kafka import Consumer

from outbox import Flow, Kafka, Step, TaskMessage, accept_flow, complete_task, get_flow, receive_once


def diamond(topic: str, amount: int) -> Flow:
    def step(name: str, *after: str) -> Step:
        message = TaskMessage(f"settlement.{name}", Kafka(topic), {"amount": amount})
        return Step(name, message, after=after, reports=True, timeout=timedelta(minutes=10))

    return Flow("settlement", [step("A"), step("B", "A"), step("C", "A"), step("D", "B", "C")])


def work(conn: psycopg.Connection, flow_id: str, step: str) -> int:
    """Each step's result is one more than the sum of those before it, so D's is 5."""
    flow = get_flow(conn, flow_id)
    assert flow is not None
    return 1 + sum(flow.results[earlier] for earlier in flow.steps[step].after)


def main(database: str, kafka: str, topic: str, count: int) -> None:
    consumer = Consumer({"bootstrap.servers": kafka, "group.id": topic, "auto.offset.reset": "earliest",
                         "enable.auto.commit": False})  # fmt: skip
    consumer.subscribe([topic])
    with psycopg.connect(database) as conn:
        for amount in range(count):
            accept_flow(conn, diamond(topic, amount))
        conn.commit()

        finished = 0
        while finished < count:
            records = [record for record in consumer.consume(100, 0.1) if not record.error()]
            for record in records:
                headers = {name: value.decode() for name, value in record.headers()}
                # The mark, the work and the report commit together, so a redelivery does nothing.
                if receive_once(conn, "settlement", headers["task-id"]):
                    complete_task(
                        conn, headers["task-id"], work(conn, headers["flow-id"], headers["flow-step"])
                    )
                    finished += headers["flow-step"] == "D"
                conn.commit()
            if records:
                consumer.commit()
    consumer.close()
    print(f"{finished} flows finished")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]))
