"""The kinds of measurement. Each takes the rig, a contender's name and a job, and returns figures.

Rates and times are observed at the destination, in the same way for every contender.
"""

import math
import statistics
import sys
import time
from bisect import bisect_right
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace

import psutil
import psycopg

from benchmarks import dashboard
from benchmarks.rig import Failure, execute
from benchmarks.verify import verify
from benchmarks.workload import Place

WARM_UP_SECONDS = 4  # for a contender too slow to get through the warm-up messages
JVMS = {"debezium"}  # slow until warm, so their warm-up is never cut short
STALL_SECONDS = 60
TICK = 0.02


@contextmanager
def relays(rig, contender, job, place):
    with ExitStack() as stack:
        processes = [
            stack.enter_context(rig.start(contender, "relay", job, replace(place, number=number)))
            for number in range(job.relays)
        ]
        for process in processes:
            process.settings = process.answer("settings")
        yield processes


def progress(sink, processes):
    """Yields the time and the number of messages at the sink, whenever that number grows."""
    count, changed = 0, time.monotonic()
    while True:
        time.sleep(TICK)
        if (latest := sink.count()) > count:
            count, changed = latest, time.monotonic()
            yield changed, count
        elif any(process.poll() for process in processes):
            raise Failure(f"crashed after {count:,} messages")
        elif time.monotonic() - changed > STALL_SECONDS:
            raise Failure(f"stalled after {count:,} messages")


def wait_for(sink, processes, total):
    return next(count for _, count in progress(sink, processes) if count >= total)


def time_backlog(samples, job, cap, warm_up_seconds):
    """Returns the rate after the warm-up, and how many messages arrived.

    After `cap` seconds, a contender that would need over three times as long is rated on what it has done.
    """
    first = began = None
    for now, count in samples:
        first = first or now
        if began:
            rate = (count - began[1]) / (now - began[0])
            if count >= job.backlog or (now - began[0] > cap and rate * 3 * cap < job.count):
                return rate, count
        elif count >= job.backlog:
            raise Failure("finished too soon to be timed: raise --scale")
        elif count >= job.warm_up or now - first > warm_up_seconds:
            began = now, count
    raise Failure("was not observed to the end")


def drain(rig, contender, job):
    sink = rig.sink(job)
    with (
        rig.prepared(contender, job) as place,
        dashboard.watching(rig, job, place) as place,
        relays(rig, contender, job, place) as processes,
    ):
        patience = math.inf if contender in JVMS else WARM_UP_SECONDS
        rate, arrived = time_backlog(progress(sink, processes), job, rig.options.cap, patience)
        memory = max(process.peak_megabytes() for process in processes)
    verify(job, sink, sink.arrivals(), at_least=min(arrived, job.backlog), sent=range(job.backlog))
    return {
        "rate": rate,
        "memory": memory,
        "capped": arrived < job.backlog,
        "settings": processes[0].settings,
    }


def steady(rig, contender, job):
    """Writers and a relay together."""
    sink, sizes = rig.sink(job), []
    with rig.prepared(contender, job) as place, ExitStack() as stack:
        if job.ballast == "invisible":
            stack.enter_context(old_snapshot(place.database))
        processes = stack.enter_context(relays(rig, contender, job, place))
        warm_up(rig, contender, job, place, processes)
        with sink.listening() if job.rate else nullcontext(sink.arrivals()) as arrivals:
            writer = stack.enter_context(
                rig.start(contender, "accept_delayed" if job.delayed else "write", job, place)
            )
            began = writer.answer("began")
            for share in (0.5, 1):
                time.sleep(max(0, began + job.seconds * share - time.time()))
                sizes.append(execute(place.database, "SELECT pg_database_size(current_database())") / 1e6)
            commits = dict(writer.answer("commits"))
            written = len(commits) * job.batch
            # Flat out, a writer may outrun its relay. What the relay did not reach is not waited for.
            arrived = wait_for(sink, processes, written if job.rate else 1)
        memory, settings = processes[0].peak_megabytes(), processes[0].settings
    times = verify(job, sink, arrivals, at_least=arrived, sent=range(written))
    lags = sorted((at, 1000 * (at - commits[number - number % job.batch])) for number, at in times.items())
    edges = [began + job.seconds * share for share in (0.2, 0.6, 1)]
    start, middle, end = (bisect_right(lags, (edge,)) for edge in edges)
    timed = [lag for _, lag in lags[0 if job.delayed else start : None if job.rate else end]]
    if len(timed) < 2:
        raise Failure("delivered too little to be timed")
    percentiles = statistics.quantiles(timed, n=100, method="inclusive")
    halves = [
        statistics.median([lag for _, lag in part] or [0]) for part in (lags[start:middle], lags[middle:end])
    ]
    return {
        "rate": (end - start) / (edges[2] - edges[0]),
        "written": sum(edges[0] < at <= edges[2] for at in commits.values())
        * job.batch
        / (edges[2] - edges[0]),
        "p50": percentiles[49],
        "p99": percentiles[98],
        "early": sum(lag < 0 for _, lag in lags),
        "lag_growth": halves[1] - halves[0],
        "size_growth": 100 * (sizes[1] / sizes[0] - 1),
        "memory": memory,
        "settings": settings,
    }


def warm_up(rig, contender, job, place, processes):
    """Passes messages through a relay that has just started, so that its start-up is not measured."""
    sink = rig.sink(job)
    rate, seconds = (20_000, 5) if contender in JVMS else (5000, 2)
    traffic = replace(job, writers=1, batch=200, rate=rate, seconds=min(seconds, job.seconds), first=10**9)
    with rig.start(contender, "write", traffic, place) as writer:
        wait_for(sink, processes, len(writer.answer("commits")) * traffic.batch)
    execute(place.database, "ANALYZE")  # or plans made for an empty table would last
    sink.reset()


@contextmanager
def old_snapshot(url):
    """Leaves the ballast as a delivery would, with a snapshot open that still sees it pending."""
    with psycopg.connect(url) as connection:
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        connection.execute("SELECT 1")
        execute(url, "UPDATE local_task_message SET status = 2")
        yield


def accept(rig, contender, job):
    with rig.database(job.database) as url:
        with rig.start(contender, "accept", job, Place(url, name="orders")) as writer:
            rates, written = writer.answer("rates"), writer.answer("written")
        table = {"pgqueuer": "pgqueuer", "txoutbox": "outbox", "faststream": "outbox"}
        stored = execute(url, f"SELECT count(*) FROM {table.get(contender, 'local_task_message')}")
    if stored != written:
        raise Failure(f"stored {stored:,} of {written:,} messages")
    return rates


def idle(rig, contender, job):
    with rig.prepared(contender, job) as place, relays(rig, contender, job, place) as (process,):
        time.sleep(job.seconds / 3)
        usage = psutil.Process(process.pid)
        usage.cpu_percent()
        time.sleep(job.seconds)
        if process.poll() is not None:
            raise Failure("crashed while idle")
        return {"cpu": usage.cpu_percent(), "memory": process.peak_megabytes()}


def fan_in(rig, contender, job):
    with (
        rig.prepared(contender, replace(job, count=0)) as place,
        rig.start(contender, "fan_in", job, place) as flow,
    ):
        return {"rate": flow.answer("rate")}


def timed_commands(rig, **commands):
    figures = {}
    for name, command in commands.items():
        began = time.perf_counter()
        with rig.spawn(*command) as process:
            process.communicate()
        if process.returncode:
            raise Failure(f"`{name}` exited with status {process.returncode}")
        figures[name] = 1000 * (time.perf_counter() - began)
    return figures


def start_up(rig, contender, job):
    return timed_commands(
        rig, imported=[sys.executable, "-c", "import outbox"], help=[dashboard.OUTBOX, "--help"]
    )


def inspect(rig, contender, job):
    """What an operator waits for, with the commands' start-up included."""
    with rig.prepared(contender, job) as place:
        commands = {
            name: [dashboard.OUTBOX, name, "--database", place.database] for name in ("status", "list")
        }
        return timed_commands(rig, **commands) | {"page": dashboard.slowest_page(rig, place)}
