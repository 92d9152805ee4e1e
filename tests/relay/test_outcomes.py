"""What each answer does to a message, and the settings of a destination."""

import threading
from itertools import pairwise
from time import monotonic, sleep

import pytest

import outbox
from tests.relay.helpers import QUICK_RETRIES, all_delivered, assert_keys_in_order, keyed, names, only_on
from tests.servers import FaultProxy
from tests.support import eventually, stays


def test_a_message_is_delivered_only_once_it_is_acknowledged(app, receiver, start_relay):
    gate = receiver.gate()
    receiver.answer = lambda _: gate.wait() and 204
    start_relay()
    app.send(receiver.http(), "one", payload=b"\0\xff")
    eventually(lambda: receiver.ids)
    stays(lambda: app.status("one") == "pending", 0.2)
    gate.set()
    all_delivered(app, 1)
    assert [arrival.body for arrival in receiver.arrivals] == [b"\0\xff"]
    assert app.get("one").attempts == 1


def test_a_refusal_spends_an_attempt_and_waits_about_a_second(app, receiver, start_relay):
    receiver.answer = lambda _: 500 if len(receiver.arrivals) == 1 else 200
    app.send(receiver.http(), "one")
    start_relay()
    all_delivered(app, 1)
    first, second = receiver.arrivals
    assert second.at - first.at >= 0.79
    assert app.get("one").attempts == 2


def test_a_message_dies_after_its_own_or_its_destinations_attempts(app, receiver, start_relay):
    receiver.answer = lambda arrival: (302, {"location": "/"}) if arrival.task_id == "own" else 400
    app.send(receiver.http(), "own", max_attempts=2)
    app.send(receiver.http(), "default")
    start_relay(destinations=QUICK_RETRIES | {receiver.origin: {"max_attempts": 4}})
    eventually(lambda: app.counts() == {"dead": 2})
    assert sorted(receiver.ids) == ["default"] * 4 + ["own"] * 2
    assert (app.get("own").attempts, app.get("default").attempts) == (2, 4)
    assert "400" in app.get("default").last_error


def test_an_invalid_message_dies_at_once(app, start_relay):
    handlers = outbox.Handlers()

    @handlers.task("picky")
    def picky(_):
        raise outbox.PermanentError("no such customer")

    app.send(outbox.Handler("picky"), "one")
    start_relay(handlers=handlers)
    eventually(lambda: app.status("one") == "dead")
    assert app.get("one").attempts == 1
    assert "no such customer" in app.get("one").last_error


def test_an_outage_longer_than_every_retry_kills_nothing(on_every_database):
    @on_every_database
    def _(app, receiver):
        hasty = {"*": QUICK_RETRIES["*"] | {"max_attempts": 1}}
        with FaultProxy(receiver.port) as proxy, outbox.Relay(app.url, destinations=hasty):
            proxy.stop()
            notify = outbox.Http(f"http://127.0.0.1:{proxy.port}/")
            app.accept(*(keyed(notify, f"key{key}", number) for number in range(10) for key in range(10)))
            eventually(lambda: app.sql("SELECT 1 FROM local_task_outage"))
            assert app.counts() == {"pending": 100}

            # Then it flaps: up for 15 requests, and down for the next 5.
            receiver.answer = lambda _: 200 if len(receiver.arrivals) % 20 < 15 else 503
            proxy.start()
            all_delivered(app, 100, 60)
            eventually(lambda: not app.sql("SELECT 1 FROM local_task_outage"))
        assert app.sql("SELECT max(attempts) FROM local_task_message") == [(1,)]
        assert_keys_in_order(receiver.taken)


def test_retry_after_pauses_the_whole_destination(on_every_database):
    @on_every_database
    def _(app, receiver):
        receiver.answer = lambda _: (429, {"retry-after": 2}) if len(receiver.arrivals) == 1 else 200
        app.send(receiver.http(), "first")
        with outbox.Relay(app.url):
            eventually(lambda: app.sql("SELECT 1 FROM local_task_outage") or len(receiver.ids) > 1)
            app.send(receiver.http("/other"), "second")
            all_delivered(app, 2)
        refused, *later = receiver.arrivals
        assert min(arrival.at for arrival in later) >= refused.at + 2
        assert app.get("first").attempts == 1


def test_a_missing_notifier_is_an_outage_and_spends_nothing(app, start_relay):
    app.send(outbox.Kafka("orders"), "one", max_attempts=1)
    start_relay()
    [(destination, reason)] = eventually(lambda: app.sql("SELECT destination, reason FROM local_task_outage"))
    assert destination == "kafka:orders"
    assert "--kafka" in reason
    assert (app.status("one"), app.get("one").attempts) == ("pending", 0)


def test_large_payloads_arrive_whole_and_in_order(app, receiver, start_relay):
    payloads = [b"\xff" * 8 * 2**20, b"small", b"\0" * 4096, b"\1" * 4097, ("é" * 2**20).encode(), b""]
    for number, payload in enumerate(payloads):
        app.send(receiver.http(), f"key-{number}", payload=payload, ordering_key="key")
    receiver.answer = lambda _: 500 if len(receiver.arrivals) == 1 else 200
    start_relay(destinations=QUICK_RETRIES)
    all_delivered(app, len(payloads))
    assert [hash(it.body) for it in receiver.arrivals] == list(map(hash, [payloads[0], *payloads]))


@only_on("sqlite")
@pytest.mark.parametrize("concurrency", [1, 3, 40])
def test_concurrency_is_reached_and_never_passed(app, receiver, start_relay, concurrency):
    def answer(_):
        eventually(lambda: receiver.most_at_once >= concurrency or len(receiver.arrivals) < 150)
        sleep(0.005)
        return 200

    receiver.answer = answer
    app.send(receiver.http(), *names("one", 250))
    start_relay(destinations={"http:*": {"concurrency": concurrency}})
    all_delivered(app, 250)
    assert receiver.most_at_once == concurrency


@only_on("sqlite")
def test_probes_keep_to_the_concurrency(app, receiver, start_relay):
    receiver.answer = lambda _: sleep(0.1) or 503
    app.send(receiver.http(), *names("one", 10))
    start_relay(destinations={"*": {"concurrency": 1}})
    eventually(lambda: len(receiver.arrivals) >= 4)
    assert receiver.most_at_once == 1


@only_on("sqlite")
@pytest.mark.parametrize(("status", "rate", "requests"), [(200, 50, 50), (503, 2, 6)])
def test_sends_and_probes_keep_to_the_rate_limit(app, receiver, start_relay, status, rate, requests):
    receiver.answer = lambda _: status
    app.send(receiver.http(), *names("one", 50))
    began = monotonic()
    start_relay(destinations={"*": {"rate_limit": f"{rate}/s"}})
    eventually(lambda: len(receiver.arrivals) >= requests)
    assert receiver.arrivals[requests - 1].at - began >= (requests - 1) / rate - 0.05


@only_on("sqlite")
def test_a_send_that_times_out_is_repeated_without_spending_an_attempt(app, receiver, start_relay):
    gate = receiver.gate()
    receiver.answer = lambda _: (len(receiver.arrivals) > 1 or gate.wait()) and 200
    app.send(receiver.http(), "one", max_attempts=1)
    start_relay(destinations={"*": {"timeout": "300ms"}})
    all_delivered(app, 1, 8)
    assert receiver.ids[:2] == ["one", "one"]


@only_on("sqlite")
def test_waits_double_from_the_first(app, receiver, start_relay):
    receiver.answer = lambda _: 500
    app.send(receiver.http(), "one")
    start_relay(destinations={"*": {"first_wait": "100ms", "max_attempts": 4}})
    eventually(lambda: app.status("one") == "dead")
    waits = [later.at - earlier.at for earlier, later in pairwise(receiver.arrivals)]
    assert all(wait >= least for wait, least in zip(waits, [0.079, 0.159, 0.319], strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "HTTPConnectionPool(host='a.test', port=1): Max retries exceeded with url: /hooks/MARKER",
        "POST /hooks/MARKER failed",
        "nothing at '/hooks?token=MARKER'",
    ],
)
@pytest.mark.parametrize("empty_url", ["sqlite_url"], indirect=True)
def test_a_path_in_a_handlers_error_is_not_kept(app, start_relay, text):
    handlers = outbox.Handlers()

    @handlers.task("call")
    def call(_):
        raise ConnectionError(text)

    app.send(outbox.Handler("call"), "a")
    start_relay(handlers=handlers)
    error = eventually(lambda: app.get("a").last_error)
    assert text[:4] in error and "MARKER" not in error


@pytest.mark.parametrize("empty_url", ["sqlite_url"], indirect=True)
def test_the_concurrency_setting_raises_a_handlers_default(app, start_relay):
    handlers, together = outbox.Handlers(), threading.Barrier(24, timeout=30)
    handlers.task("work")(lambda task: task.task_id.startswith("warm") or together.wait())
    app.send(outbox.Handler("work"), *(f"warm-{n}" for n in range(50)))
    start_relay(handlers=handlers, destinations={"handler:work": {"concurrency": 24}})
    eventually(lambda: app.counts() == {"delivered": 50})
    app.send(outbox.Handler("work"), *map(str, range(24)))
    eventually(lambda: app.counts() == {"delivered": 74})
