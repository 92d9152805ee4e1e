import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest

import outbox
from outbox import Flow, Handler, Handlers, Step, TaskMessage
from tests.support import eventually, stays


@pytest.fixture
def step(receiver):
    def make(name, *after, message=None, **options):
        message = message or TaskMessage("step", receiver.http(f"/{name}"), {})
        return Step(name, message, after=after, **options)

    return make


def start(app, *steps):
    with app.transaction() as conn:
        assert outbox.accept_flow(conn, Flow("flow", steps, flow_id="f"))


def call(app, function, *arguments):
    with app.transaction() as conn:
        return function(conn, *arguments)


def statuses(app):
    return {name: str(it.status) for name, it in call(app, outbox.get_flow, "f").steps.items()}


def ends_as(app, status):
    eventually(lambda: call(app, outbox.get_flow, "f").status == status)


def test_steps_go_after_their_parents_and_carry_the_flows_headers(app, receiver, step, start_relay):
    start(app, step("d", "b", "c"), step("b", "a"), step("c", "a"), step("a"))
    start_relay()
    ends_as(app, "finished")
    assert receiver.ids in (["f:a", "f:b", "f:c", "f:d"], ["f:a", "f:c", "f:b", "f:d"])
    last = receiver.arrivals[-1].headers
    assert (last["flow-id"], last["flow-step"]) == ("f", "d")


def test_a_flow_is_accepted_once_and_its_definition_can_run_again(app, step):
    flow = Flow("flow", [step("a"), step("b", "a")])
    with app.transaction() as conn:
        assert outbox.accept_flow(conn, flow)
        assert not outbox.accept_flow(conn, flow)
        with pytest.raises(outbox.DuplicateTaskError):
            outbox.accept_flow(conn, replace(flow, steps=[step("a")]))
        assert outbox.accept_flow(conn, replace(flow, flow_id="again"))
    assert app.counts() == {"pending": 2, "waiting": 2}


def test_a_flow_whose_step_id_is_taken_leaves_nothing(app, receiver, step):
    app.send(receiver.http(), "f:b")
    with app.transaction() as conn:
        with pytest.raises(outbox.DuplicateTaskError, match="f:b"):
            outbox.accept_flow(conn, Flow("flow", [step("a"), step("b", "a")], flow_id="f"))
        assert outbox.get_flow(conn, "f") is None
    assert app.counts() == {"pending": 1}


def test_a_handler_reads_the_results_of_earlier_steps(app, step, start_relay):
    handlers = Handlers()
    handlers.task("add")(lambda task: task.json() + sum(task.results.values()))
    add = lambda name, amount, *after: step(name, *after, message=TaskMessage("add", Handler("add"), amount))  # noqa: E731
    start(app, add("a", 1), add("b", 10, "a"), add("c", 100, "a", "b"))
    start_relay(handlers=handlers)
    ends_as(app, "finished")
    assert call(app, outbox.get_flow, "f").results == {"a": 1, "b": 11, "c": 112}


def test_a_report_may_come_before_the_relay_has_recorded_the_send(app, receiver, step, start_relay):
    def report_at_once(arrival):
        if arrival.task_id == "f:a":
            assert call(app, outbox.complete_task, "f:a", {"early": True})
        return 200

    receiver.answer = report_at_once
    start(app, step("a", reports=True), step("b", "a"))
    start_relay()
    ends_as(app, "finished")
    assert receiver.ids == ["f:a", "f:b"]
    assert call(app, outbox.get_flow, "f").results["a"] == {"early": True}


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_a_join_is_released_once_when_its_last_parents_overlap(app, receiver, step, start_relay, isolation):
    start(app, step("a", reports=True), step("b", reports=True), step("c", "a", "b"))
    start_relay()
    eventually(lambda: app.counts().get("awaiting_report") == 2)
    has_snapshot = threading.Event()

    def second():
        while True:
            try:
                with app.transaction() as conn:
                    if app.kind != "sqlite":
                        conn.cursor().execute(f"SET TRANSACTION ISOLATION LEVEL {isolation}")
                        outbox.get_flow(conn, "f")
                    has_snapshot.set()
                    return outbox.complete_task(conn, "f:b")
            except Exception as error:
                if "serialize" not in str(error):
                    raise

    with ThreadPoolExecutor() as pool:
        with app.transaction() as first:
            assert outbox.complete_task(first, "f:a")
            later = pool.submit(second)
            assert has_snapshot.wait(30)
        assert later.result()
    assert not call(app, outbox.complete_task, "f:b")
    ends_as(app, "finished")
    assert receiver.ids.count("f:c") == 1


def test_a_consumers_open_report_delays_no_other_flow(app, receiver, step, start_relay):
    start(app, step("a", reports=True), step("b"))
    if app.kind == "sqlite":
        assert call(app, outbox.complete_task, "f:a")
        return
    with closing(app.connect()) as consumer:
        outbox.complete_task(consumer, "f:a")
        call(app, outbox.accept_flow, Flow("other", [step("x"), step("y", "x")], flow_id="g"))
        start_relay()
        eventually(lambda: call(app, outbox.get_flow, "g").status == "finished")
        consumer.commit()
    ends_as(app, "finished")


def test_a_dead_step_holds_back_only_its_dependants_until_it_is_retried(app, step, start_relay, cli):
    start(app, step("a", reports=True), step("b", "a"), step("x"), step("y", "x"))
    start_relay()
    eventually(lambda: statuses(app)["a"] == "awaiting_report")
    assert call(app, outbox.fail_task, "f:a", "no\0 stock")
    eventually(lambda: statuses(app) == {"a": "dead", "b": "waiting", "x": "delivered", "y": "delivered"})
    assert "stuck" in cli("flow", "list")
    assert "stock" in cli("flow", "show", "f", "--watch")
    assert "'f:a'" in cli("show", "f:b")

    cli("retry", "f:a")
    eventually(lambda: statuses(app)["a"] == "awaiting_report")
    assert call(app, outbox.complete_task, "f:a")
    ends_as(app, "finished")


def test_a_step_with_no_report_in_time_is_dead_and_a_late_report_still_counts(app, step, start_relay):
    start(app, step("a", reports=True, timeout=timedelta(milliseconds=200)), step("b", "a"))
    start_relay()
    ends_as(app, "stuck")
    assert "did not report" in app.get("f:a").last_error
    assert call(app, outbox.complete_task, "f:a")
    ends_as(app, "finished")


def test_a_steps_delay_counts_from_when_its_parents_finish(app, receiver, step, start_relay):
    later = TaskMessage("step", receiver.http(), {}, delay=timedelta(seconds=0.5))
    receiver.answer = lambda _: threading.Event().wait(0.6) or 200
    start(app, step("a"), step("b", "a", message=later))
    start_relay()
    ends_as(app, "finished")
    assert receiver.arrivals[1].at - receiver.arrivals[0].at >= 1.1


def test_cancelling_a_step_cancels_what_waits_for_it(app, step, start_relay):
    start(app, step("a"), step("b", "a"), step("c", "b"), step("d", "a"))
    assert not call(app, outbox.cancel_task_message, "f:a")
    assert call(app, outbox.cancel_task_message, "f:b")
    start_relay()
    ends_as(app, "cancelled")
    assert statuses(app) == {"a": "delivered", "b": "cancelled", "c": "cancelled", "d": "delivered"}


def test_a_cancelled_flow_sends_nothing_more(app, receiver, url, step, cli):
    start(app, step("a", reports=True), step("b", "a"))
    assert asyncio.run(outbox.Relay(url).drain())
    assert "2 steps" in cli("flow", "cancel", "f")
    assert not call(app, outbox.complete_task, "f:a")
    assert asyncio.run(outbox.Relay(url).drain())
    assert receiver.ids == ["f:a"]


def test_only_a_released_step_that_reports_can_be_completed(app, step):
    start(app, step("a"), step("b", "a", reports=True))
    with app.transaction() as conn:
        assert not outbox.complete_task(conn, "f:b")
        for task_id in "f:a", "nothing":
            with pytest.raises(outbox.NotFoundError, match="reports=True"):
                outbox.complete_task(conn, task_id)
        with pytest.raises(outbox.InvalidMessageError, match="64 KiB"):
            outbox.complete_task(conn, "f:b", "x" * 70_000)


def test_retention_keeps_a_flow_whole_until_it_ends(app, receiver, step, start_relay, cli):
    start(app, step("a"), step("b", reports=True), step("c", "a", "b"))
    start_relay(retention="0")
    eventually(lambda: statuses(app) == {"a": "delivered", "b": "awaiting_report", "c": "waiting"})
    cli("purge", "--retention", "0")
    stays(lambda: app.status("f:a") == "delivered", 0.1)
    call(app, outbox.complete_task, "f:b")
    eventually(lambda: call(app, outbox.get_flow, "f") is None)
    assert receiver.ids[-1] == "f:c"
    for table in "message", "step", "edge":
        assert app.sql(f"SELECT count(*) FROM local_task_{table}") == [(0,)]


def test_a_wide_join_goes_once_after_every_parent(app, url):
    handlers, seen = Handlers(), []

    @handlers.task("note")
    async def note(task):
        seen.append((task.task_id, len(task.results)))

    message = TaskMessage("note", Handler("note"), {})
    names = [f"part-{index}" for index in range(2500)]
    start(app, *(Step(name, message) for name in names), Step("join", message, after=names))
    assert asyncio.run(outbox.Relay(url, handlers=handlers).drain())
    assert len(seen) == 2501
    assert seen[-1] == ("f:join", 2500)
