"""Times the features that are not a drain, with their peak memory, on each database at several sizes."""

import argparse
import asyncio
import os
import re
import subprocess
import time
from contextlib import closing
from functools import partial
from itertools import batched
from pathlib import Path

import httpx

import outbox
from benchmarks.dashboard import OUTBOX
from benchmarks.rig import Rig, execute, peak_megabytes
from outbox.dashboard import create_app
from tests.callers.helpers import connect
from tests.servers.supply import program

DATABASES = ("postgresql", "mysql", "sqlite")
SIZES = ["10x100", "100000x100", "1000000x100", "100x1000000", "flow10000", "flow100000"]


def called(work):
    """Seconds, and this process's peak megabytes meanwhile."""
    Path("/proc/self/clear_refs").write_text("5")
    began = time.perf_counter()
    work()
    return time.perf_counter() - began, peak_megabytes(os.getpid())


def commanded(url, *arguments):
    began = time.perf_counter()
    # Through GNU time, because a child's own count would start from this process's memory.
    done = subprocess.run(
        [program("time", "time"), "--format=%M", OUTBOX, *arguments, "--database", url],
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - began, int(done.stderr.split()[-1]) * 1024 / 1e6


def viewed(url, *paths):
    async def fetch():
        transport = httpx.ASGITransport(create_app(url))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            for path in paths:
                (await client.get(f"/api/{path}")).raise_for_status()

    return called(lambda: asyncio.run(fetch()))


def messages(url, conn, count, size):
    def accept():
        topic, payload = outbox.Kafka("orders"), "x" * size
        for numbers in batched(range(count), 10_000, strict=False):
            batch = (outbox.TaskMessage("paid", topic, payload, task_id=f"{n:036}") for n in numbers)
            outbox.accept_task_messages(conn, batch)
            conn.commit()

    def read():
        outbox.get_task_message(conn, f"{0:036}")
        outbox.list_task_messages(conn, limit=10)
        conn.commit()

    command = partial(commanded, url)
    yield "accept", called(accept)
    yield "get and list", called(read)
    yield "dashboard", viewed(url, "overview", "messages", f"message?id={0:036}")
    yield "`status`", command("status")
    yield "`list`", command("list")
    yield "`retarget`", command("retarget", "--destination", "kafka:orders", "--topic", "moved")
    conn.cursor().execute("UPDATE local_task_message SET status = 4")
    conn.commit()
    yield "`retry`", command("retry", "--status", "dead")
    yield "`cancel`", command("cancel", "--status", "pending")
    yield "`purge`", command("purge", "--older-than", "0s")
    if left := execute(url, "SELECT count(*) FROM local_task_message"):
        raise SystemExit(f"{left:,} messages were not retried, cancelled and purged")


def flow(url, conn, count):
    def accept():
        message, names = (
            outbox.TaskMessage("step", outbox.Kafka("orders"), {}),
            list(map(str, range(count - 1))),
        )
        steps = [*(outbox.Step(name, message) for name in names), outbox.Step("last", message, after=names)]
        outbox.accept_flow(conn, outbox.Flow("fan-in", steps, flow_id="f"))
        conn.commit()

    yield "accept", called(accept)
    yield "get and list", called(lambda: (outbox.get_flow(conn, "f"), conn.commit()))
    yield "dashboard", viewed(url, "flows", "flow?id=f")
    yield "`status`", commanded(url, "status")
    yield "`list`", commanded(url, "flow", "list")
    yield "`cancel`", commanded(url, "flow", "cancel", "f")
    yield "`purge`", commanded(url, "purge", "--older-than", "0s")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.features", description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES, help="COUNTxBYTES, or flowSTEPS")
    parser.add_argument("--on", action="append", choices=DATABASES, help="default: all three")
    options = parser.parse_args(namespace=argparse.Namespace(database=[]))
    for name in [name for name in os.environ if name.startswith("OUTBOX_")]:
        del os.environ[name]
    with Rig(options) as rig:
        for kind in options.on or DATABASES:
            for size in options.sizes:
                work = flow if size.startswith("flow") else messages
                with rig.database(kind) as url:
                    outbox.migrate(url)
                    with closing(connect(url)) as conn:
                        figures = work(url, conn, *map(int, re.findall(r"\d+", size)))
                        cells = [f"{name} {took:.3g} s, {peak:.0f} MB" for name, (took, peak) in figures]
                print(kind, size, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
