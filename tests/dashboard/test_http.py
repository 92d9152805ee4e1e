"""The dashboard's server: its guards, its figures, and consumers' reports."""

import asyncio
import subprocess
import sys
from urllib.parse import quote

import httpx
import pytest

import outbox
from outbox import Flow, Handler, Step, TaskMessage
from outbox.dashboard import create_app
from tests.servers.process import HOST, free_port, listens
from tests.support import eventually, run_outbox
from tests.support.process import OUTBOX, environment

on_sqlite = pytest.mark.parametrize("empty_url", ["sqlite_url"], indirect=True)
TOKEN = "a-token-for-the-tests"
SIGNED = {"authorization": f"Bearer {TOKEN}"}
MESSAGE = TaskMessage("step", Handler("work"), {})


@pytest.fixture(scope="module")
def http():
    with httpx.Client(trust_env=False, timeout=30) as client:
        yield client


@pytest.fixture
def guarded(url, serve):
    return serve(create_app(url, token=TOKEN))


def accept_flow(app, *steps):
    with app.transaction() as conn:
        outbox.accept_flow(conn, Flow("order", steps, flow_id="f"))


@on_sqlite
def test_without_a_token_only_local_names_are_answered(http, dashboard):
    for host, status in {
        "localhost:1": 200,
        "[::1]:1": 200,
        "a.example": 403,
        "localhost.example": 403,
    }.items():
        for path in "/", "/api/overview":
            assert http.get(dashboard + path, headers={"host": host}).status_code == status
    assert http.get(dashboard, headers={"x-forwarded-for": "192.0.2.1"}).status_code == 403


@on_sqlite
def test_without_a_token_another_machine_is_refused_whatever_name_it_uses(url):
    async def status_for(peer):
        transport = httpx.ASGITransport(create_app(url), client=(peer, 1234))
        async with httpx.AsyncClient(transport=transport) as client:
            return (await client.get("http://localhost/")).status_code

    assert [asyncio.run(status_for(peer)) for peer in ("192.0.2.1", HOST)] == [403, 200]


@on_sqlite
def test_another_site_can_change_nothing(http, dashboard, app):
    app.send(Handler("work"), "a")
    cancel = f"{dashboard}/api/cancel?id=a"
    for headers in (
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"origin": "http://a.example"},
        {"origin": f"http://{HOST}:1"},
        {"origin": "null"},
    ):
        assert http.post(cancel, headers=headers).status_code == 403
    assert http.get(cancel).status_code == 405
    assert http.post(f"{dashboard}/api/cancel").status_code == 400
    assert app.status("a") == "pending"
    assert "frame-ancestors 'none'" in http.get(dashboard).headers["content-security-policy"]
    assert http.post(cancel, headers={"origin": dashboard}).json() == {"changed": 1}


@on_sqlite
def test_with_a_token_nothing_is_read_or_changed_without_it(http, guarded):
    for method, path in ("GET", "api/overview"), ("POST", "api/retry"), ("POST", "tasks/a/complete"):
        for given in b"", b"Bearer wrong", b"Bearer \xff", f"Basic {TOKEN}":
            assert (
                http.request(method, f"{guarded}/{path}", headers={"authorization": given}).status_code == 401
            )
    assert http.get(f"{guarded}/api/overview", headers=SIGNED | {"host": "ops.example"}).status_code == 200


@pytest.mark.parametrize("token", ["", "MARKER", "MARKER with spaces in it"])
def test_a_weak_token_is_refused(token, sqlite_url):
    with pytest.raises(outbox.SettingsError, match="openssl rand") as refusal:
        create_app(sqlite_url, token=token)
    assert "MARKER" not in str(refusal.value)


def test_a_consumer_reports_over_http(http, guarded, app):
    accept_flow(
        app,
        Step("pay/é", MESSAGE, reports=True),
        Step("check", MESSAGE, reports=True),
        Step("ship", MESSAGE, after=["pay/é"], reports=True),
    )

    def report(step, verb, **body):
        return http.post(f"{guarded}/tasks/{quote(f'f:{step}', '')}/{verb}", json=body, headers=SIGNED).json()

    assert report("ship", "complete") == {"changed": False, "status": "waiting"}
    assert report("pay/é", "complete", result={"id": 7}) == {"changed": True, "status": "delivered"}
    assert report("pay/é", "complete", result="again") == {"changed": False, "status": "delivered"}
    assert report("check", "fail", reason="no stock") == {"changed": True, "status": "dead"}
    with app.transaction() as conn:
        flow = outbox.get_flow(conn, "f")
    assert flow.results == {"pay/é": {"id": 7}}
    assert "no stock" in flow.steps["check"].last_error
    assert app.status("f:ship") != "waiting"


@on_sqlite
def test_a_bad_report_is_explained_and_changes_nothing(http, guarded, dashboard, app):
    accept_flow(app, Step("pay", MESSAGE, reports=True))
    for path, body, status in (
        ("nobody/complete", b"", 404),
        ("%00/complete", b"", 400),
        ("f:pay/complete", b"{", 400),
        ("f:pay/complete", b'{"reslt": 1}', 400),
        ("f:pay/complete", b'{"result": "\xff"}', 400),
        ("f:pay/complete", b'{"result": "%b"}' % (b"x" * 70_000), 400),
        ("f:pay/complete", b" " * 530_000, 413),
        ("f:pay/fail", b"", 400),
    ):
        response = http.post(f"{guarded}/tasks/{path}", content=body, headers=SIGNED)
        assert (response.status_code, list(response.json())) == (status, ["error"])
    assert http.post(f"{dashboard}/tasks/f:pay/complete").status_code == 403
    assert app.status("f:pay") == "pending"


def test_the_charts_count_each_delivery_once(http, dashboard, app, receiver, start_relay):
    def charted():
        points = http.get(f"{dashboard}/api/charts").json()["throughput"]
        return round(sum(rate for _, rate in points) * (points[1][0] - points[0][0]))

    assert charted() == 0
    app.send(receiver.http(), *"abcdefg")
    start_relay()
    assert eventually(lambda: (count := charted()) >= 7 and count) == 7


@on_sqlite
def test_of_a_huge_flow_the_steps_that_need_attention_are_shown(http, guarded, app):
    accept_flow(app, *(Step(f"s{number}", MESSAGE, reports=True) for number in range(600)))
    http.post(f"{guarded}/tasks/f:s599/fail", json={"reason": "no"}, headers=SIGNED)
    flow = http.get(f"{guarded}/api/flow?id=f", headers=SIGNED).json()
    assert (flow["step_count"], len(flow["steps"]), flow["steps"][0]["name"]) == (600, 500, "s599")


def test_a_database_that_is_away_is_named_without_its_password(http, serve):
    origin = serve(create_app(f"postgresql://me:MARKER@{HOST}:{free_port()}/shop"))
    response = http.get(f"{origin}/api/overview")
    assert (response.status_code, "cannot connect" in response.text) == (503, True)
    assert "MARKER" not in response.text


@on_sqlite
def test_the_command_refuses_a_public_address_without_a_token(url):
    refusal = run_outbox("dashboard", "--database", url, "--listen", f"0.0.0.0:{free_port()}")
    assert (refusal.returncode, "OUTBOX_TOKEN" in refusal.stderr) == (2, True)


@on_sqlite
def test_the_command_serves_with_its_token_until_it_is_stopped(http, url):
    port = free_port()
    command = *OUTBOX, "dashboard", "--database", url, "--listen", f"{HOST}:{port}"
    with subprocess.Popen(
        command, env=environment({"OUTBOX_TOKEN": TOKEN}), stderr=subprocess.PIPE
    ) as server:
        try:
            eventually(lambda: listens(port))
            overview = f"http://{HOST}:{port}/api/overview"
            assert [http.get(overview, headers=it).status_code for it in ({}, SIGNED)] == [401, 200]
        finally:
            server.terminate()
        log = server.stderr.read().decode()
    assert f"http://{HOST}:{port}/" in log
    assert TOKEN not in log


def test_without_the_extra_the_error_names_it(sqlite_url, monkeypatch):
    monkeypatch.delitem(sys.modules, "outbox.interfaces.dashboard.server", raising=False)
    monkeypatch.setitem(sys.modules, "starlette.applications", None)
    with pytest.raises(outbox.MissingExtraError, match=r"\[dashboard\]"):
        create_app(sqlite_url)
