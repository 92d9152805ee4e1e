import threading
from collections import defaultdict
from contextlib import contextmanager
from itertools import count

import orjson
import pytest

import outbox
from tests.support import eventually

QUICK_RETRIES = {"*": {"first_wait": "20ms", "longest_wait": "50ms"}}


def only_on(*kinds):
    fixtures = {"postgresql": "postgres_url", "mysql": "mysql_url", "sqlite": "sqlite_url"}
    return pytest.mark.parametrize("empty_url", [fixtures[kind] for kind in kinds], ids=kinds, indirect=True)


def names(prefix, how_many):
    return [f"{prefix}-{number}" for number in range(how_many)]


def keyed(notify, key, number):
    return outbox.TaskMessage("test", notify, "{}", task_id=f"{key}-{number}", ordering_key=key)


def assert_keys_in_order(task_ids):
    """The first arrivals of each key count up from zero."""
    numbers = defaultdict(list)
    for task_id in dict.fromkeys(task_ids):
        key, _, number = task_id.rpartition("-")
        numbers[key].append(int(number))
    for key, arrived in numbers.items():
        assert arrived == list(range(len(arrived))), key


def all_delivered(app, how_many, seconds=30):
    eventually(lambda: app.counts() == {"delivered": how_many}, seconds)


def config(receiver, **more):
    return orjson.dumps({"http": {"url": receiver.origin + "/hook", **more}}).decode()


def insert(app, task_id, notify_config, **more):
    """As another service would, with the nine public columns."""
    row = {
        "task_id": task_id,
        "task_name": "foreign",
        "notify_type": "http",
        "notify_config": notify_config,
        "status": 0,
        "parameter_json": '{"né": 1}',
        "house_number": 3,
        "create_time": "2026-01-02 03:04:05",
        "update_time": "2026-01-02 03:04:05",
    } | more
    marks = ", ".join("?" * len(row))
    app.sql(f"INSERT INTO local_task_message ({', '.join(row)}) VALUES ({marks})", *row.values())


@contextmanager
def steady_load(app, notify):
    """Accepts on 20 keys until the block ends. Yields the growing list of committed task ids."""
    accepted, done, errors = [], threading.Event(), []

    def write():
        try:
            for number in count():
                messages = [keyed(notify, f"key{key}", number) for key in range(20)]
                app.accept(*messages)
                accepted.extend(message.task_id for message in messages)
                if done.wait(0.25):
                    return
        except Exception as error:
            errors.append(error)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield accepted
    finally:
        done.set()
        writer.join()
    assert not errors
