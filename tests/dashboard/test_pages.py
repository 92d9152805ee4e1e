"""The dashboard in a real browser, beside a real relay."""

from datetime import timedelta
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

import outbox
from outbox import Flow, Handler, Http, Schedule, Step, TaskMessage
from outbox.dashboard import create_app
from tests.support import eventually

pytestmark = pytest.mark.parametrize("empty_url", ["sqlite_url"], indirect=True)
TOKEN = "a-token-for-the-tests"


def press(page, name):
    page.locator("main").get_by_role("button", name=name, exact=True).click()


def confirm(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()


def test_every_page_of_an_empty_outbox_says_so(page, dashboard):
    page.goto(dashboard)
    for name, text in {
        "Messages": "No message matches",
        "Destinations": "Nothing is waiting",
        "Houses": "No relay is running",
        "Schedules": "No schedules",
        "Flows": "No flow matches",
        "Overview": "nothing is pending",
    }.items():
        page.locator("nav").get_by_role("link", name=name).click()
        expect(page.locator("main")).to_contain_text(text)
    page.goto(f"{dashboard}/#/message?id=gone")
    expect(page.locator("main")).to_contain_text("There is no message 'gone'")


def test_a_flows_graph_changes_with_no_reload(page, dashboard, app, receiver, start_relay):
    message = TaskMessage("step", receiver.http(), {})
    steps = [
        Step("charge", message, reports=True),
        Step("pack", message, after=["charge"]),
        Step("ship", message, after=["charge", "pack"]),
    ]
    with app.transaction() as conn:
        outbox.accept_flow(conn, Flow("order", steps, flow_id="f"))
    start_relay()
    page.goto(f"{dashboard}/#/flows")
    page.get_by_role("link", name="order").click()
    expect(page.get_by_label("charge: awaiting report")).to_be_visible()
    expect(page.get_by_label("ship: waiting")).to_be_visible()
    page.evaluate("window.neverReloaded = true")

    with app.transaction() as conn:
        outbox.complete_task(conn, "f:charge", {"receipt": 2**63 - 1})
    expect(page.get_by_label("ship: delivered")).to_be_visible()
    expect(page.locator("main")).to_contain_text('{"receipt":9223372036854775807}')
    assert page.evaluate("window.neverReloaded")


def test_a_dead_message_is_found_and_retried_from_the_page(page, dashboard, app, receiver, start_relay):
    receiver.answer = lambda _: 404
    app.send(receiver.http(), "head/1?#", "follower", ordering_key="key", max_attempts=1)
    start_relay()
    page.goto(dashboard)
    page.get_by_role("link", name="Dead 1").click()
    page.get_by_role("link", name="head/1?#").click()
    expect(page.locator("main")).to_contain_text("404")

    receiver.answer = lambda _: 200
    press(page, "Retry")
    expect(page.locator(".title")).to_contain_text("delivered")
    eventually(lambda: receiver.taken == ["head/1?#", "follower"])


def test_retrying_all_takes_only_what_the_search_matches(page, dashboard, app, receiver):
    app.send(receiver.http(), "a", "b", ordering_key="ours")
    app.send(receiver.http(), "c")
    app.sql("UPDATE local_task_message SET status = 4")
    page.goto(f"{dashboard}/#/messages")
    page.get_by_label("Since").fill("a while")
    press(page, "Search")
    expect(page.locator("main")).to_contain_text("is not a time")
    page.get_by_label("Since").fill("1h")
    page.get_by_label("Ordering key").fill("ours")
    press(page, "Search")
    expect(page.locator("tbody tr")).to_have_count(2)

    press(page, "Retry all that match")
    expect(page.get_by_role("dialog")).to_contain_text("Retry 2 ")
    confirm(page, "Retry all that match")
    expect(page.locator("#toast")).to_contain_text("2 messages")
    assert list(map(app.status, "abc")) == ["pending", "pending", "dead"]


def test_cancelling_asks_first(page, dashboard, app, receiver):
    app.send(receiver.http(), "a", "b")
    page.goto(f"{dashboard}/#/message?id=a")
    press(page, "Cancel")
    confirm(page, "Go back")
    press(page, "Cancel")
    assert app.status("a") == "pending"
    confirm(page, "Cancel")
    expect(page.locator(".title")).to_contain_text("cancelled")
    assert app.status("b") == "pending"


def test_a_paused_destination_waits_until_it_is_resumed(page, dashboard, app, receiver, start_relay):
    app.send(receiver.http(), "a")
    page.goto(f"{dashboard}/#/destinations")
    press(page, "Pause")
    confirm(page, "Pause")
    expect(page.locator("tbody")).to_contain_text("paused")
    relay = start_relay()
    eventually(lambda: relay.houses)
    assert not receiver.arrivals
    press(page, "Resume")
    expect(page.locator("main")).to_contain_text("Nothing is waiting")
    assert receiver.taken == ["a"]


def test_a_schedule_is_run_and_paused_from_its_page(page, dashboard, app, receiver, start_relay):
    with app.transaction() as conn:
        outbox.save_schedule(
            conn, Schedule("yearly", TaskMessage("t", receiver.http(), {}), cron="0 0 1 1 *")
        )
    start_relay()
    page.goto(f"{dashboard}/#/schedules")
    page.get_by_role("link", name="yearly").click()
    press(page, "Run now")
    confirm(page, "Run now")
    expect(page.locator("tbody")).to_contain_text("succeeded")
    press(page, "Pause")
    confirm(page, "Pause")
    expect(page.locator(".title")).to_contain_text("paused")
    assert len(receiver.taken) == 1


def test_markup_shows_as_text_and_secrets_do_not_show(page, dashboard, app, receiver, start_relay):
    odd = "<img src=x onerror=alert(1)>\x1b[31m"
    handlers = outbox.Handlers()

    @handlers.task(odd)
    def fail(_):
        raise outbox.PermanentError(f"<b>{odd}</b> at {receiver.origin}/MARKER")

    receiver.answer = lambda _: 500
    hook = Http(f"http://me:MARKER@127.0.0.1:{receiver.port}/MARKER?MARKER", authorization="Bearer MARKER")
    secret = TaskMessage(odd, hook, odd, task_id="hook", headers={"x-key": "MARKER"}, max_attempts=1)
    marked_up = TaskMessage(odd, Handler(odd), odd, task_id=odd, ordering_key=odd)
    app.accept(secret, marked_up)
    with app.transaction() as conn:
        outbox.accept_flow(conn, Flow(odd, [Step(odd, secret)], flow_id="f"))
        outbox.save_schedule(conn, Schedule(odd, secret, every=timedelta(days=1)))
    start_relay(handlers=handlers)
    eventually(lambda: app.counts().get("dead", 0) >= 3)

    answers = []

    def record(route):
        answers.append((response := route.fetch()).text())
        route.fulfill(response=response)

    page.route("**/api/**", record)
    by_id, by_name = urlencode({"id": odd}), urlencode({"name": odd})
    for address in (
        *("", "messages", "destinations", "flows", "schedules"),
        *(f"message?{by_id}", "flow?id=f", f"schedule?{by_name}", "message?id=hook"),
    ):
        page.goto(f"{dashboard}/#/{address}")
        shown = page.locator(f'main > [data-key="#/{address}"]')
        expect(shown).to_contain_text(odd)
        expect(shown.locator("img, b")).to_have_count(0)
    assert page.locator("pre").text_content() == odd
    page.unroute_all(behavior="wait")
    assert receiver.origin in "".join(answers)
    assert "MARKER" not in "".join(answers)


def test_it_works_under_a_prefix_and_asks_for_its_token(page, serve, app, receiver):
    app.send(receiver.http(), "order-42")
    origin = serve(Starlette(routes=[Mount("/admin/outbox", create_app(app.url, token=TOKEN))]))
    page.goto(f"{origin}/admin/outbox#/messages")
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.locator("main")).to_contain_text("not this dashboard's token")
    page.get_by_label("Token").fill(TOKEN)
    press(page, "Sign in")
    expect(page.get_by_role("link", name="order-42")).to_be_visible()
