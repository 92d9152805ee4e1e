"""`outbox.Relay` inside an application: draining, waking and stopping."""

import asyncio
from datetime import timedelta

import outbox
from outbox.application.relay import scanner
from tests.relay.helpers import all_delivered, assert_keys_in_order, keyed, names, only_on
from tests.servers import free_port
from tests.support import stays


def drain(app, **settings):
    return asyncio.run(outbox.Relay(app.url, **settings).drain())


def test_drain_sends_all_that_can_go_and_leaves_what_is_not_due(app, receiver):
    app.accept(*(keyed(receiver.http(), f"key{key}", number) for number in range(10) for key in range(20)))
    app.send(receiver.http(), "later", delay=timedelta(hours=1))
    assert drain(app)
    assert app.counts() == {"delivered": 200, "delayed": 1}
    assert len(receiver.ids) == 200
    assert_keys_in_order(receiver.ids)
    assert not app.owners()


def test_drain_ends_and_says_so_when_something_is_left(app, receiver):
    receiver.answer = lambda arrival: 500 if arrival.task_id == "refused" else 200
    app.send(receiver.http(), "refused", "follower", ordering_key="key")
    app.send(receiver.http(), "fine")
    app.send(outbox.Http(f"http://127.0.0.1:{free_port()}/"), "unreachable")
    assert not drain(app, destinations={"*": {"first_wait": "1h"}})
    assert app.counts() == {"retrying": 1, "held": 1, "delivered": 1, "pending": 1}


def test_no_retention_deletes_what_is_delivered_and_nothing_else(app, receiver):
    receiver.answer = lambda arrival: 500 if arrival.task_id == "refused" else 200
    app.send(receiver.http(), *names("one", 30))
    app.send(receiver.http(), "refused", max_attempts=1)
    assert not drain(app, retention="0")
    assert app.counts() == {"dead": 1}
    assert len(receiver.taken) == 30


@only_on("sqlite")
def test_wake_spares_the_wait_for_a_poll(app, receiver, start_relay, monkeypatch):
    monkeypatch.setattr(scanner, "SHORTEST_GAP", 3600)
    monkeypatch.setattr(scanner, "LONGEST_GAP", 3600)
    relay = start_relay()
    stays(lambda: relay.healthy, 0.5)
    app.send(receiver.http(), "one")
    stays(lambda: not receiver.ids, 0.3)
    relay.wake()
    all_delivered(app, 1)


def test_stopping_waits_for_a_send_in_flight_and_records_it(app):
    async def run():
        handlers, began = outbox.Handlers(), asyncio.Event()

        @handlers.task("slow")
        async def slow(_):
            began.set()
            await asyncio.sleep(0.3)

        async with outbox.Relay(app.url, handlers=handlers):
            await began.wait()
        assert asyncio.all_tasks() == {asyncio.current_task()}

    app.send(outbox.Handler("slow"), *names("key", 2), ordering_key="key")
    asyncio.run(run())
    assert (app.status("key-0"), app.status("key-1")) == ("delivered", "pending")
