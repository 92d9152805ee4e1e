"""A hand-written INSERT into our table. It validates nothing, and does not look for duplicates."""

import json
import time

import outbox
from benchmarks.contenders import callers
from benchmarks.workload import TASK_NAME


async def load(job, place):
    outbox.migrate(place.database)


async def writer(job, place):
    caller = await callers.connect(job, place)
    shared = {
        "task_name": TASK_NAME,
        "notify_type": "kafka",
        "notify_config": json.dumps({"mq": {"topic": place.name}}),
        "destination": f"kafka:{place.name}",
    }
    if job.database == "mysql":  # where these have no default
        shared |= dict.fromkeys(["create_time", "update_time"], time.strftime("%F %T", time.gmtime()))
    constants = tuple(shared.values())
    marks = [caller.mark.format(number + 1) for number in range(3 + len(shared))]
    into = f"INSERT INTO local_task_message (task_id, parameter_json, house_number, {', '.join(shared)})"
    one = f"{into} VALUES ({', '.join(marks)})"
    arrays = "unnest({}::text[], {}::text[], {}::int[])".format(*marks)
    many = f"WITH batch AS (SELECT * FROM {arrays}) {into} SELECT *, {', '.join(marks[3:])} FROM batch"

    def insert(messages):
        rows = [(task_id, payload.decode(), hash(task_id) % 10) for task_id, _, payload in messages]
        if job.database != "postgresql":  # these drivers' executemany is their bulk insert
            return caller.execute(one, [row + constants for row in rows])
        if len(rows) == 1:
            return caller.execute(one, rows[0] + constants)
        return caller.execute(many, (*map(list, zip(*rows, strict=True)), *constants))

    return lambda messages: caller.transact(lambda: insert(messages))
