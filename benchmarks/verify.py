from benchmarks.rig import Failure
from benchmarks.workload import ID_PREFIX


def verify(job, sink, arrivals, at_least, sent):
    """Checks that what arrived was sent, once, intact and in its key's order. Returns each number's time."""
    times, due = {}, {}
    for task_id, content, at in arrivals:
        digits = task_id.removeprefix(ID_PREFIX)
        if not digits.isdigit() or (number := int(digits)) not in sent:
            raise Failure(f"{task_id!r} arrived but was never sent")
        if number in times:
            raise Failure(f"{task_id} arrived twice")
        if content != sink.content(*job.message(number)):
            raise Failure(f"{task_id} arrived changed")
        if job.keys:
            if number != due.get(key := number % job.keys, key):
                raise Failure(f"{task_id} arrived out of order")
            due[key] = number + job.keys
        times[number] = at
    if len(times) < at_least:
        raise Failure(f"only {len(times):,} of {at_least:,} messages could be read back")
    return times
