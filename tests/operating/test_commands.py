import asyncio
import json
import re
import subprocess
from datetime import timedelta

import pytest

import outbox
from tests.support import App, eventually, run_outbox, stays


def drain(url, **settings):
    return asyncio.run(outbox.Relay(url, **settings).drain())


def ids(listed):
    return [message["task_id"] for message in listed]


@pytest.fixture
def blocked_key(app, url, receiver):
    """`head` is dead, and `second` and `third` are held behind it."""
    receiver.answer = lambda arrival: 404 if arrival.path == "/wrong" else 200
    app.send(
        receiver.http("/wrong", method="PUT"), "head", "second", "third", ordering_key="k", max_attempts=1
    )
    assert not drain(url)
    assert app.counts() == {"dead": 1, "held": 2}


def test_status_names_a_house_with_work_and_no_owner(app, cli, receiver, start_relay):
    start_relay(houses="0-4")
    app.send(receiver.http(), "TASK_013")
    report = cli("status", "--json")
    assert report["counts"] == {str(status): int(status == 0) for status in outbox.Status}
    assert [bool(house["owner"]) for house in report["houses"]] == [True] * 5 + [False] * 5
    assert re.search(r"^8 +NO OWNER +1$", cli("status"), re.MULTILINE)
    assert "No relay holds its house, 8" in cli("show", "TASK_013")


def test_status_gives_each_destinations_backlog_age_and_last_error(blocked_key, app, cli, receiver):
    app.send(outbox.Kafka("later"), "later", delay=timedelta(days=1))
    failing, waiting = cli("status", "--json")["destinations"]
    assert (failing["destination"], failing["state"], failing["backlog"]) == (receiver.origin, "failing", 3)
    assert "404" in failing["last_error"]
    assert 0 <= failing["oldest_age_seconds"] < 100
    assert (waiting["backlog"], waiting["oldest_age_seconds"]) == (0, None)


def test_an_outage_is_still_shown_after_the_relay_has_gone(app, cli, url):
    app.send(outbox.Kafka("orders"), "stuck")
    assert run_outbox("relay", "--drain", "--database", url).returncode == 1
    assert "kafka is not configured in this relay" in cli("status")
    assert "unavailable" in cli("show", "stuck")


def test_filters_combine_and_are_read_as_typed(blocked_key, app, cli, receiver):
    app.send(outbox.Kafka("orders"), "TASK_013")
    assert ids(cli("list", "--json")) == ["head", "second", "third", "TASK_013"]
    assert ids(cli("list", "--json", "--limit", 2)) == ["third", "TASK_013"]
    assert ids(cli("list", "--json", "--status", "Dead, pending")) == ["head", "TASK_013"]
    assert ids(cli("list", "--json", "--house", "8 - 9", "--since", "2 hours ago")) == ["TASK_013"]
    assert ids(cli("list", "--json", "--destination", f"{receiver.origin}/any/path", "third")) == ["third"]
    assert (
        cli("list", "--json", "--since", "2999-01-01") == cli("list", "--json", "--task-name", "other") == []
    )


def test_retry_resets_attempts_of_dead_and_retrying_messages(app, cli, url, receiver):
    receiver.answer = lambda _: 400
    app.send(receiver.http(), "dead", max_attempts=1)
    app.send(receiver.http(), "retrying")
    drain(url, destinations={"*": {"first_wait": "1h"}})
    assert cli("retry", "--task-name", "test", "--dry-run", "--json") == {"retried": 2, "dry_run": True}
    assert app.counts() == {"dead": 1, "retrying": 1}
    cli("retry", "--task-name", "test")
    assert [(it.status, it.attempts) for it in map(app.get, ["dead", "retrying"])] == [(0, 0), (0, 0)]


def test_cancelling_a_dead_head_frees_its_key(blocked_key, app, cli):
    assert "Its key is held by 'head', which is dead" in cli("show", "third")
    cli("cancel", "head")
    assert app.counts() == {"cancelled": 1, "pending": 2}


def test_cancelling_a_whole_key_beside_a_relay_lets_none_of_it_slip_out(app, cli, receiver, start_relay):
    receiver.answer = lambda _: 400
    app.send(receiver.http(), *map(str, range(2000)), ordering_key="k", max_attempts=1)
    start_relay()
    eventually(lambda: app.counts() == {"dead": 1, "held": 1999})
    cli("cancel", "--destination", receiver.origin)
    assert app.counts() == {"cancelled": 2000}
    assert receiver.ids == ["0"]


def test_retarget_takes_a_keys_held_messages_along_and_keeps_the_rest(blocked_key, cli, url, receiver):
    assert "3 messages" in cli("retarget", "--status", "dead", "--url", f"{receiver.origin}/right")
    cli("retry", "head")
    assert drain(url)
    assert receiver.taken == ["head", "second", "third"]
    assert {(it.method, it.path) for it in receiver.arrivals[1:]} == {("PUT", "/right")}


def test_retarget_leaves_a_held_message_that_has_a_url_of_its_own(blocked_key, app, cli, url, receiver):
    app.send(receiver.http("/refunds"), "refund", ordering_key="k")
    assert not drain(url)
    assert "3 messages" in cli("retarget", "head", "--url", f"{receiver.origin}/right")
    cli("retry", "head")
    assert drain(url)
    assert [it.path for it in receiver.arrivals[1:]] == ["/right"] * 3 + ["/refunds"]


def test_a_dry_run_counts_the_steps_that_a_cancel_takes_along(app, cli, receiver):
    message = outbox.TaskMessage("step", receiver.http(), 1)
    graph = {"a": (), "b": "a", "c": "a", "d": ("b", "c"), "e": "a", "apart": ()}
    with app.transaction() as conn:
        steps = [outbox.Step(name, message, after=after) for name, after in graph.items()]
        outbox.accept_flow(conn, outbox.Flow("f", steps, flow_id="f"))
    cli("cancel", "f:e")
    assert cli("cancel", "f:a", "f:b", "--dry-run", "--json")["cancelled"] == 4
    assert cli("cancel", "f:a", "f:b", "--json")["cancelled"] == 4


def test_retarget_changes_a_topic_or_an_endpoint_and_refuses_a_mix(app, cli, receiver):
    app.send(outbox.RabbitMQ("events", "old"), "rabbit")
    app.send(receiver.http(), "http")
    assert "--destination" in cli("retarget", "--status", "pending", "--topic", "new", code=2)
    assert app.get("rabbit").notify.topic == "old"
    cli("retarget", "rabbit", "--topic", "new")
    cli("retarget", "http", "--endpoint", "billing")
    assert app.get("rabbit").notify == outbox.RabbitMQ("events", "new")
    assert app.get("http").destination == "endpoint:billing"


def test_a_repair_refuses_to_guess(blocked_key, app, cli):
    assert "say which messages" in cli("cancel", code=2)
    assert "no message 'haed'" in cli("cancel", "second", "haed", code=2)
    assert "No message" in cli("retry", "second", code=1)
    assert app.counts() == {"dead": 1, "held": 2}


def test_pause_stops_one_destination_until_it_is_resumed(app, cli, receiver, start_relay):
    cli("pause", receiver.origin)
    app.send(receiver.http(), "paused")
    app.send(outbox.Endpoint("other"), "other")
    start_relay(endpoints={"other": {"url": receiver.origin}})
    eventually(lambda: receiver.ids)
    stays(lambda: receiver.ids == ["other"])
    assert "paused" in cli("show", "paused").splitlines()[-1]
    cli("resume", receiver.origin)
    eventually(lambda: receiver.ids == ["other", "paused"])


def test_retention_takes_only_what_is_finished(blocked_key, app, cli, url, receiver, start_relay):
    app.send(receiver.http(), "delivered")
    app.send(receiver.http("/wrong"), "retrying")
    app.send(receiver.http(), "delayed", "cancelled", delay=timedelta(days=1))
    app.send(outbox.Kafka("paused"), "paused")
    cli("pause", "kafka:paused")
    cli("cancel", "cancelled")
    with app.transaction() as conn:
        outbox.receive_once(conn, "consumer", "seen")
    drain(url, destinations={"*": {"first_wait": "1h"}})
    assert cli("purge", "--json") == {"messages": 0, "flows": 0, "marks": 0}

    start_relay(retention="10ms")
    eventually(lambda: app.counts() == {"dead": 1, "held": 2, "retrying": 1, "delayed": 1, "pending": 1})
    eventually(lambda: app.sql("SELECT count(*) FROM local_task_inbox") == [(0,)])


def test_a_retention_of_zero_leaves_the_inbox_working(app, cli, url, receiver):
    app.send(receiver.http(), "delivered")
    drain(url)
    with app.transaction() as conn:
        outbox.receive_once(conn, "consumer", "seen")
    assert cli("purge", "--retention", "0", "--json") == {"messages": 1, "flows": 0, "marks": 0}


def test_markup_and_escapes_show_as_text(app, cli):
    nasty = "[bold]\x1b[2J\x9b\u202e<b>:smile:"
    message = outbox.TaskMessage(nasty, outbox.Handler(nasty), nasty, task_id=nasty, ordering_key=nasty)
    with app.transaction() as conn:
        outbox.accept_task_message(conn, message)
        outbox.accept_flow(conn, outbox.Flow(nasty, [outbox.Step(nasty, message)], flow_id="f"))
    for arguments in ["list"], ["show", nasty], ["status"], ["flow", "list"], ["flow", "show", "f"]:
        printed = cli(*arguments)
        assert r"[bold]\x1b[2J\x9b\u202e<b>:smile:" in printed
        assert printed.replace("\n", "").isprintable()
    assert cli("show", nasty, "--json")["payload"] == nasty


def test_only_reveal_prints_a_secret(app, cli, url, receiver, tmp_path):
    receiver.answer = lambda _: (302, {"location": "http://127.0.0.1:1/MARKER"})
    host = receiver.origin.removeprefix("http://")
    for task_id, target in ("refused", host), ("down", "127.0.0.1:1"):
        notify = outbox.Http(f"http://user:MARKER@{target}/MARKER?key=MARKER", authorization="Bearer MARKER")
        app.send(notify, task_id, headers={"x-api-key": "MARKER"})
    app.send(outbox.Endpoint("billing"), "endpoint")
    app.send(outbox.RabbitMQ("events", "paid"), "rabbit")
    (tmp_path / "outbox.toml").write_text(
        'rabbitmq = "amqp://user:MARKER@127.0.0.1:1/MARKER"\n'
        '[endpoints.billing]\nurl = "http://127.0.0.1:1/MARKER"\nsecrets = ["whsec_MARKERAA"]\n'
    )
    relay = run_outbox("relay", "--drain", "--database", url, "--log-format", "json", cwd=tmp_path)
    assert [json.loads(line)["level"] for line in relay.stderr.splitlines()].count("warning") == 4
    outputs = [relay.stdout, relay.stderr, app.get("refused"), app.get("refused").notify]
    for arguments in ["status"], ["list"], ["show", "refused"], ["show", "down"], ["show", "endpoint"]:
        outputs += cli(*arguments), cli(*arguments, "--json")
    assert "MARKER" not in repr(outputs)
    assert cli("show", "refused", "--reveal").count("MARKER") == 5


def test_printed_migrations_make_the_same_tables(postgres_url, command):
    sql = command("migrate", "--sql", "--database", "postgresql://")
    subprocess.run(["psql", "-q", "-v", "ON_ERROR_STOP=1", postgres_url], input=sql, text=True, check=True)
    assert "up to date" in command("migrate", "--database", postgres_url)
    assert App(postgres_url).send(outbox.Kafka("orders"), "first") == 1
