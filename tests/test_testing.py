"""`outbox.testing`, inside a transaction that is never committed."""

import asyncio
from contextlib import closing
from datetime import timedelta

import asyncpg
import pytest

import outbox
from outbox import Flow, Handler, Handlers, Kafka, Status, Step, accept_task_message, accept_task_messages
from outbox.testing import Recorder, aio, assert_accepted, clear, deliver
from tests.callers.helpers import connect, message

NOTE = Handler("note")


@pytest.fixture
def conn(empty_url):
    outbox.migrate(empty_url)
    with closing(connect(empty_url)) as conn:
        yield conn


def ids(messages):
    return [each.task_id for each in messages]


def noting(function):
    handlers = Handlers()
    handlers.task("note")(function)
    return handlers


def test_assert_accepted_returns_the_one_match_or_lists_what_is_there(conn):
    with pytest.raises(AssertionError, match="found 0 among 0"):
        assert_accepted(conn)
    accept_task_messages(conn, [message("a", {"x": 1, "y": 2}), message("b", None, ordering_key="k")])
    assert (
        assert_accepted(conn, "order.paid", notify=Kafka("orders"), payload={"y": 2, "x": 1}).task_id == "a"
    )
    assert assert_accepted(conn, payload=None).task_id == "b"
    assert assert_accepted(conn, ordering_key=None).task_id == "a"
    with pytest.raises(AssertionError, match="found 2 among 2"):
        assert_accepted(conn, "order.paid")
    with pytest.raises(AssertionError) as raised:
        assert_accepted(conn, task_id="b", payload="7")
    assert str(raised.value).splitlines()[:2] == [
        "expected one message with task_id='b', payload='7', and found 0 among 2 stored",
        "  'b': 'order.paid' to 'kafka:orders', pending, key 'k', payload 'null' (differs in payload)",
    ]


def test_a_recorder_gets_what_is_due_once_and_a_released_message_joins_the_end_of_its_key(conn):
    accept_task_messages(
        conn,
        [
            message("due", delay=timedelta(0), ordering_key="k"),
            message("later", delay=timedelta(hours=1)),
            message("first", ordering_key="k"),
        ],
    )
    recorder = Recorder()
    assert ids(deliver(conn, recorder)) == ids(recorder.messages) == ["first", "due"]
    assert deliver(conn, recorder) == []
    assert ids(outbox.list_task_messages(conn, status="delivered")) == ["first", "due"]
    conn.rollback()
    assert outbox.list_task_messages(conn) == []


def test_handlers_take_their_own_messages_and_share_the_transaction(conn):
    handlers = noting(lambda task: accept_task_message(conn, message(f"after-{task.task_id}", task.json())))
    accept_task_message(conn, message("a", [1], NOTE))
    assert ids(deliver(conn, handlers)) == ["a"]
    assert assert_accepted(conn, task_id="after-a", payload=[1]).status is Status.PENDING
    accept_task_message(conn, message("b", [2], NOTE))
    deliver(conn, handlers, recorder := Recorder())
    assert ids(recorder.messages) == ["after-a", "after-b"]


def test_a_handlers_error_reaches_the_test_and_its_message_stays_pending(conn):
    accept_task_message(conn, message("a", "", NOTE))
    with pytest.raises(ZeroDivisionError):
        deliver(conn, noting(lambda task: 1 / 0))
    assert outbox.get_task_message(conn, "a").status is Status.PENDING


def test_a_dead_message_holds_only_its_key(conn):
    accept_task_messages(conn, [message(each, ordering_key=each[0]) for each in ("a1", "a2", "b1")])
    conn.cursor().execute("UPDATE local_task_message SET status = 4 WHERE task_id = 'a1'")
    assert ids(deliver(conn, Recorder())) == ["b1"]


def test_a_flow_runs_as_far_as_a_report_and_passes_results_on(conn):
    async def note(task):
        return [task.headers["flow-step"], dict(task.results)]

    steps = [
        Step("a", message("-", "", NOTE)),
        Step("b", message("-"), after=["a"], reports=True),
        Step("c", message("-", "", NOTE), after=["a", "b"]),
    ]
    outbox.accept_flow(conn, Flow("order", steps, flow_id="f"))
    assert ids(deliver(conn, noting(note), Recorder())) == ["f:a", "f:b"]
    outbox.complete_task(conn, "f:b", 7)
    assert ids(deliver(conn, noting(note))) == ["f:c"]
    flow = outbox.get_flow(conn, "f")
    assert (flow.status, flow.results["c"]) == ("finished", ["c", {"a": ["a", {}], "b": 7}])


def test_clear_frees_every_id(conn):
    def store():
        return [
            accept_task_message(conn, message("a")),
            outbox.accept_flow(
                conn, Flow("f", [Step("a", message("-")), Step("b", message("-"), after="a")], flow_id="f")
            ),
            outbox.receive_once(conn, "billing", "a"),
        ]

    assert store() == [True] * 3
    clear(conn)
    assert outbox.list_task_messages(conn) == []
    assert store() == [True] * 3


def test_deliver_needs_somewhere_to_send(conn):
    with pytest.raises(outbox.SettingsError, match="Recorder"):
        deliver(conn, Recorder)


def test_async_handlers_share_an_async_connection(postgres_url):
    async def scenario():
        conn = await asyncpg.connect(postgres_url)
        await outbox.aio.migrate(conn)
        async with conn.transaction():
            await outbox.aio.accept_task_message(
                conn, message("a", "", NOTE, delay=timedelta(0), ordering_key="k")
            )
            handlers = noting(lambda task: outbox.aio.accept_task_message(conn, message("b")))
            assert ids(await aio.deliver(conn, handlers, Recorder())) == ["a", "b"]
            assert (await aio.assert_accepted(conn, task_id="b")).status is Status.DELIVERED
            await aio.clear(conn)
            assert await outbox.aio.list_task_messages(conn) == []
        await conn.close()

    asyncio.run(scenario())
