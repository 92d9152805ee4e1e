import asyncio
import itertools
import json
import os
import sys
import time
from dataclasses import replace
from importlib import import_module

import uvloop

from benchmarks.workload import Job, Place, tell

BULK = 1000
still_open = []  # connections end with the process


async def commit_for_a_while(contender, job, place, numbers):
    """Returns each transaction's first message number and commit time."""
    commits = []

    async def keep_writing(commit):
        while time.time() < began + job.seconds or len(commits) < 4:
            first = next(numbers)
            if job.rate:
                await asyncio.sleep(max(0, began + (first - job.first) / job.rate - time.time()))
            await commit(job.messages(first, job.batch))
            commits.append((first, time.time()))

    writers = [await contender.writer(job, place) for _ in range(job.writers)]
    still_open.extend(writers)
    began = time.time()
    tell(began=began)
    await asyncio.gather(*map(keep_writing, writers))
    return commits


async def write(contender, job, place):
    tell(commits=await commit_for_a_while(contender, job, place, itertools.count(job.first, job.batch)))


async def accept(contender, job, place):
    await contender.load(job, place)
    numbers = itertools.count(step=BULK)
    rates, written = {}, 0
    for figure, batch in {"single": 1, "bulk": BULK}.items():
        commits = await commit_for_a_while(contender, replace(job, batch=batch), place, numbers)
        timed = commits[len(commits) // 4 :]
        rates[figure] = (len(timed) - 1) * batch / (timed[-1][1] - timed[0][1])
        written += len(commits) * batch
    tell(rates=rates)
    tell(written=written)


if __name__ == "__main__":
    name, action, job, place = sys.argv[1:]
    contender = import_module(f"benchmarks.contenders.{name}")
    arguments = Job(**json.loads(job)), Place(**json.loads(place))
    if shared := {"write": write, "accept": accept}.get(action):
        uvloop.run(shared(contender, *arguments))
    else:
        uvloop.run(getattr(contender, action)(*arguments))
    os._exit(0)
