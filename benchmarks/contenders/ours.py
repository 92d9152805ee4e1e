"""outbox, through its public names."""

import asyncio
import signal
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from math import lcm
from urllib.request import urlopen

import psycopg

import outbox
from benchmarks.contenders import callers
from benchmarks.contenders.senders import handler_log, rocketmq_client
from benchmarks.workload import ID_PREFIX, PRODUCER, TASK_NAME, tell
from outbox import aio
from tests.servers import free_port

BALLAST_PREFIX = "00000000-0000-7000-8000-"
YEAR = timedelta(days=365)


def builder(job, place):
    """Returns a function that turns the workload's messages into ours."""
    notifies = {
        "kafka": lambda: [outbox.Kafka(place.name)],
        "rabbitmq": lambda: [outbox.RabbitMQ(place.name, TASK_NAME)],
        "rocketmq": lambda: [outbox.RocketMQ(place.name)],
        "handler": lambda: [outbox.Handler(place.name)],
    }.get(job.sink, lambda: [outbox.Endpoint(f"e{n}") for n in range(job.destinations)])()

    def build(messages):
        return [
            outbox.TaskMessage(
                TASK_NAME, notifies[n % len(notifies)], payload, task_id=task_id, ordering_key=key
            )
            for n, (task_id, key, payload) in enumerate(messages)
        ]

    return build


async def load(job, place):
    outbox.migrate(place.database)
    build = builder(job, place)
    if job.database != "postgresql":
        commit = await writer(
            replace(job, caller={"mysql": "pymysql", "sqlite": "sqlite3"}[job.database]), place
        )
        for batch in job.batches(10_000):
            await commit(batch)
        return
    with psycopg.connect(place.database) as conn:
        # A database too big to copy is used again: it keeps its ballast and loses its last backlog.
        conn.execute("DELETE FROM local_task_message WHERE task_id >= %s", [ID_PREFIX])
        if job.ballast and not conn.execute("SELECT FROM local_task_message LIMIT 1").rowcount:
            changes = {"dead": {"notify": outbox.Endpoint("dead")}, "delayed": {"delay": YEAR}}.get(
                job.ballast, {}
            )
            seeds = [
                replace(message, task_id=message.task_id.replace(ID_PREFIX, BALLAST_PREFIX), **changes)
                for message in build(job.messages(0, min(job.fillers, job.ballast_rows)))
            ]
            multiply(conn, seeds, job.ballast_rows, "status = 2" if job.ballast == "delivered" else "")
        if job.count:
            period = lcm(job.fillers, job.keys or 1, job.destinations)
            multiply(conn, build(job.messages(0, min(period, job.backlog))), job.backlog)
        for number in range(job.schedules):
            message = outbox.TaskMessage(TASK_NAME, outbox.Kafka(place.name), {})
            start = datetime.now(UTC) + timedelta(days=1, seconds=number)
            outbox.save_schedule(conn, outbox.Schedule(f"s{number}", message, every=YEAR, start_at=start))


def multiply(conn, seeds, total, change=""):
    """Accepts the seeds, then has the database copy them under further ids, which is much quicker."""
    outbox.accept_task_messages(conn, seeds)
    prefix = seeds[0].task_id[:-12]
    if change:
        conn.execute(f"UPDATE local_task_message SET {change}")
    conn.commit()
    conn.execute("ALTER TABLE local_task_message DISABLE TRIGGER USER")
    conn.execute(
        "CREATE TEMPORARY TABLE seed ON COMMIT DROP AS"
        " SELECT *, right(task_id, 12)::bigint AS number FROM local_task_message"
        f" WHERE task_id BETWEEN '{seeds[0].task_id}' AND '{seeds[-1].task_id}' ORDER BY task_id"
    )
    found = conn.execute(
        "SELECT column_name FROM information_schema.columns WHERE table_name = 'local_task_message'"
        " AND is_identity = 'NO' AND is_generated = 'NEVER' AND coalesce(column_default, '') !~ 'nextval'"
    )
    task_id = f"'{prefix}' || lpad((number + %(shift)s)::text, 12, '0')"
    columns = {name: f'"{name}"' for (name,) in found} | {
        "task_id": task_id,
        "update_time": "statement_timestamp()",  # as a relay's batches do, each copy has a time of its own
        "parameter_json": f"coalesce(overlay(nullif(parameter_json, '') PLACING {task_id} FROM 8), '')",
        "parameter_bytes": f"overlay(parameter_bytes PLACING convert_to({task_id}, 'UTF8') FROM 8)",
    }
    conn.cursor().executemany(
        f"INSERT INTO local_task_message ({', '.join(columns)})"
        f" SELECT {', '.join(columns.values())} FROM seed WHERE number + %(shift)s < {total}",
        [{"shift": shift} for shift in range(len(seeds), total, len(seeds))],
    )
    conn.execute("ALTER TABLE local_task_message ENABLE TRIGGER USER")
    conn.commit()


def tuning(job, place):
    """Every setting that is not an address or a default."""
    settings = {}
    if job.deletes or job.retention:
        settings["retention"] = f"{job.retention}s" if job.retention else "0"
    if job.relays > 1:
        settings["houses"] = ",".join(map(str, range(place.number, 10, job.relays)))
    if job.concurrency:
        settings["destinations"] = {"endpoint:e0": {"concurrency": job.concurrency}}
    if job.watched:
        settings["listen"] = place.listen
    return settings


def addresses(job, place):
    match job.sink:
        case "kafka":
            dead = {"dead": {"url": f"http://127.0.0.1:{free_port()}/"}} if job.ballast == "dead" else {}
            return {"kafka": {"bootstrap.servers": place.address} | PRODUCER, "endpoints": dead}
        case "rabbitmq":
            return {"rabbitmq": place.address}
        case "rocketmq":
            rocketmq_client()  # makes the client's own address look-up harmless
            return {"rocketmq": place.address}
        case "handler":
            handlers = outbox.Handlers()
            note = handler_log(place)

            @handlers.task(place.name)
            async def handle(task):
                note(task.task_id, task.task_name, task.payload)

            return {"handlers": handlers}
    return {"endpoints": {f"e{n}": {"url": place.address} for n in range(job.destinations)}}


async def relay(job, place):
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with outbox.Relay(place.database, **addresses(job, place), **tuning(job, place)):
        tell(settings={k: v for k, v in tuning(job, place).items() if k not in ("houses", "listen")})
        while job.watched and not stop.is_set():
            await asyncio.sleep(1)
            await asyncio.to_thread(lambda: urlopen(f"http://{place.listen}/metrics").read())
        await stop.wait()


async def writer(job, place):
    caller, build = await callers.connect(job, place), builder(job, place)
    api = aio if caller.is_async else outbox

    def commit(messages):
        if len(messages) == 1:
            return caller.transact(lambda: api.accept_task_message(caller.conn, build(messages)[0]))
        return caller.transact(lambda: api.accept_task_messages(caller.conn, build(messages)))

    return commit


async def accept_delayed(job, place):
    """Accepts messages that fall due one by one, and tells those times as if they were commits."""
    began = time.time() + 2
    due = {number: began + number / job.rate for number in range(round(job.rate * job.seconds))}
    messages = builder(job, place)(job.messages(0, len(due)))
    with psycopg.connect(place.database) as conn:
        timed = (replace(messages[n], deliver_at=datetime.fromtimestamp(at, UTC)) for n, at in due.items())
        outbox.accept_task_messages(conn, list(timed))
    tell(began=began)
    tell(commits=list(due.items()))


async def fan_in(job, place):
    """Times a flow from its definition to its last step, which waits for all the others."""
    handlers, seen, finished = outbox.Handlers(), set(), asyncio.Queue()

    @handlers.task("part")
    async def part(task):
        seen.add(task.task_id)

    @handlers.task("whole")
    async def whole(task):
        finished.put_nowait(len(seen))

    def step(name, handler, **options):
        return outbox.Step(name, outbox.TaskMessage(TASK_NAME, outbox.Handler(handler), {}), **options)

    async with outbox.Relay(place.database, handlers=handlers):
        for count in (10, job.count):  # the first is a warm-up
            seen.clear()
            began = time.perf_counter()
            names = [f"part-{number}" for number in range(count)]
            steps = [*(step(name, "part") for name in names), step("whole", "whole", after=names)]
            async with await psycopg.AsyncConnection.connect(place.database) as conn:
                await aio.accept_flow(conn, outbox.Flow("fan-in", steps))
            if await asyncio.wait_for(finished.get(), 300) != count:
                raise SystemExit("the last step was released early")
        tell(rate=job.count / (time.perf_counter() - began))
