"""A hand-written INSERT into our table. It validates nothing, and does not look for duplicates."""

import json

import outbox
from benchmarks.contenders import callers
from benchmarks.workload import TASK_NAME

INSERT = """
INSERT INTO local_task_message (
    task_id, parameter_json, house_number, task_name, notify_type, notify_config, destination, status
)"""


async def load(job, place):
    outbox.migrate(place.database)


async def writer(job, place):
    caller = await callers.connect(job, place)
    shared = TASK_NAME, "kafka", json.dumps({"mq": {"topic": place.name}}), f"kafka:{place.name}", 0
    marks = [caller.mark.format(number) for number in range(1, 9)]
    one = f"{INSERT} VALUES ({', '.join(marks)})"
    arrays = "unnest({}::text[], {}::text[], {}::int[])".format(*marks)
    many = f"WITH batch AS (SELECT * FROM {arrays}) {INSERT} SELECT *, {', '.join(marks[3:])} FROM batch"

    def insert(messages):
        rows = [(task_id, payload.decode(), hash(task_id) % 10) for task_id, _, payload in messages]
        if job.database != "postgresql":  # these drivers' executemany is their bulk insert
            return caller.execute(one, [(*row, *shared) for row in rows])
        if len(rows) == 1:
            return caller.execute(one, (*rows[0], *shared))
        return caller.execute(many, (*map(list, zip(*rows, strict=True)), *shared))

    return lambda messages: caller.transact(lambda: insert(messages))
