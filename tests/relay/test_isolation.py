"""A bad message delays only its key, and a bad destination only itself."""

import asyncio

import outbox
from tests.relay.helpers import all_delivered, names, only_on
from tests.support import Receiver, eventually


def test_a_destination_that_never_answers_delays_no_other(app, receiver, start_relay):
    with Receiver() as silent:
        gate = silent.gate()
        silent.answer = lambda _: gate.wait() and 200
        app.send(silent.http(), *names("stuck", 1000))
        start_relay(destinations={silent.origin: {"timeout": "2m"}})
        eventually(lambda: silent.ids)
        for task_id in names("healthy", 5):
            app.send(receiver.http(), task_id)
            eventually(lambda: task_id in receiver.ids, 5)  # noqa: B023
        assert not silent.taken


def test_a_url_that_is_always_unavailable_does_not_hide_a_good_one(on_every_database):
    @on_every_database
    def _(app, receiver):
        receiver.answer = lambda arrival: 503 if arrival.path == "/bad" else 200
        app.send(receiver.http("/bad"), *names("bad", 10_000))
        with outbox.Relay(app.url):
            eventually(lambda: receiver.ids)
            app.send(receiver.http("/good"), "good")
            eventually(lambda: app.status("good") == "delivered", 30)
        assert "dead" not in app.counts()


def test_an_unavailable_message_steps_aside_while_its_neighbours_succeed(app, receiver, start_relay):
    receiver.answer = lambda arrival: 503 if arrival.task_id == "bad" else 200
    app.send(receiver.http(), "bad", "follower", ordering_key="key", max_attempts=1)
    app.send(receiver.http(), *names("good", 50))
    start_relay()
    eventually(lambda: app.counts().get("delivered") == 50 and app.status("follower") == "held")
    assert app.get("bad").attempts == 0
    receiver.answer = lambda _: 200
    all_delivered(app, 52)


def test_a_slow_hot_key_does_not_hold_up_others_in_its_house(app, receiver, start_relay):
    gate = receiver.gate()
    receiver.answer = lambda arrival: (not arrival.task_id.startswith("hot") or gate.wait()) and 200
    house = outbox.house_number("hot")
    neighbours = [name for name in names("cool", 400) if outbox.house_number(name) == house][:20]
    app.send(receiver.http(), *names("hot", 2000), ordering_key="hot")
    for name in neighbours[:10]:
        app.send(receiver.http(), name, ordering_key=name)
    app.send(receiver.http(), *neighbours[10:])
    start_relay(destinations={"*": {"timeout": "2m"}})
    eventually(lambda: sorted(receiver.taken) == sorted(neighbours), 15)
    assert [task_id for task_id in receiver.ids if task_id.startswith("hot")] == ["hot-0"]


@only_on("sqlite")
def test_destinations_that_hang_with_every_spare_send_leave_others_their_first(app, receiver, start_relay):
    handlers, gate, hanging = outbox.Handlers(), receiver.gate(), []

    async def hang(task):
        hanging.append(task)
        while not gate.is_set():
            await asyncio.sleep(0.5)

    for name in names("stuck", 40):
        handlers.task(name, timeout=120, concurrency=16)(hang)
        app.send(outbox.Handler(name), *names(name, 16))
    start_relay(handlers=handlers)
    eventually(lambda: len(hanging) >= 512 + 40)
    for round_ in range(1, 4):
        app.send(receiver.http(), *names(f"round{round_}", 5))
        eventually(lambda: app.counts().get("delivered") == 5 * round_, 5)  # noqa: B023


@only_on("sqlite")
def test_a_message_that_has_stepped_aside_does_not_pause_a_quiet_destination(app, receiver, start_relay):
    receiver.answer = lambda arrival: 503 if arrival.task_id == "bad" else 200
    app.send(receiver.http(), "bad", "good")
    start_relay()
    # The fourth comes long after the neighbour's success.
    eventually(lambda: app.sql("SELECT 1 FROM local_task_message WHERE setbacks >= 4"), 10)
    assert not app.sql("SELECT 1 FROM local_task_outage")
    assert app.get("bad").attempts == 0
