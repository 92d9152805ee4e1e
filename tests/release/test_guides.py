"""The code in `docs/`, run as it is printed. Each test supplies only the names that its page assumes."""

import asyncio
import re
import shlex
import subprocess
from contextlib import asynccontextmanager, closing
from datetime import timedelta
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import httpx
import psycopg
import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations
from django.db import connections
from django.db.utils import ConnectionHandler
from sqlalchemy import orm

import outbox
from outbox.dashboard import create_app
from tests.callers.apps import configure_django, django_database
from tests.dashboard.conftest import served
from tests.support import App, eventually

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]
TOKEN = "a-token-of-twenty-four-c"


def blocks(page, language="python"):
    text = (ROOT / "docs" / f"{page}.md").read_text("utf-8")
    return [dedent(it) for it in re.findall(rf"```{language}\n(.*?) *```", text, re.DOTALL)]


def run(block, names=(), **given):
    """Returns its names, which begin as the package's public ones and those given."""
    public = {name: getattr(outbox, name) for name in outbox.__all__}
    names = public | {"outbox": outbox, "psycopg": psycopg, "timedelta": timedelta} | dict(names) | given
    exec(block, names)
    return names


def commands(page):
    return [shlex.split(line)[1:] for block in blocks(page, "sh") for line in block.splitlines()]


@pytest.fixture
def shop(postgres_url, command, monkeypatch):
    monkeypatch.setenv("OUTBOX_DATABASE", postgres_url)
    command("migrate")
    return App(postgres_url)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings]


def test_accepting(shop):
    accept, inbox = blocks("accepting")
    shop.sql("CREATE TABLE orders (id int, paid bool); CREATE TABLE invoices (order_id int)")
    run(accept, dsn=shop.url)
    assert shop.get("order-42-paid").json() == {"order_id": 42}

    acknowledged = []
    with shop.connect() as conn:
        for record in 1, 2:
            run(inbox, conn=conn, task_id="a", order_id=42, record=record, acknowledge=acknowledged.append)
    assert (shop.sql("SELECT * FROM invoices"), acknowledged) == ([(42,)], [1, 2])


def test_the_tables_insert(app, start_relay):
    app.sql(*blocks("table", "sql"))
    handlers, seen = outbox.Handlers(), []
    handlers.task("ship")(lambda task: seen.append((task.task_id, task.json())))
    start_relay(handlers=handlers)
    assert eventually(lambda: seen) == [("TASK_013", {"order_id": 42})]


def test_an_embedded_relay(shop):
    handlers, seen = outbox.Handlers(), []
    handlers.task("ship")(lambda task: seen.append(task.json()))
    run(*blocks("relays"), database_url=shop.url, handlers=handlers)
    assert asyncio.run(outbox.Relay(shop.url, handlers=handlers).drain())
    assert seen == [{"order_id": 42}]


def test_handlers_and_looked_up_endpoints(shop, receiver):
    task, lookup = blocks("destinations")
    mailed = []

    async def find_webhook(name):
        return SimpleNamespace(url=f"{receiver.origin}/{name}", secrets=[])

    names = run(lookup, run(task, mail=lambda _, **how: mailed.append(how)), find_webhook=find_webhook)
    shop.send(outbox.Handler("send-receipt"), "good", payload={"email": "a@example.invalid"})
    shop.send(outbox.Handler("send-receipt"), "bad", payload={"email": None})
    shop.send(outbox.Endpoint("customer-7"), "hook")
    with outbox.Relay(shop.url, handlers=names["handlers"], allow_private_endpoints=True):
        eventually(lambda: shop.counts() == {"delivered": 2, "dead": 1})
    assert (mailed, receiver.arrivals[0].path) == ([{"idempotency_key": "good"}], "/customer-7")


@pytest.mark.parametrize("block", blocks("settings", "toml") + blocks("destinations", "toml"), ids=len)
def test_a_relay_starts_with_each_settings_file(block, shop, command, monkeypatch):
    for variable in re.findall(r"\$\{(\w+)\}", block):
        monkeypatch.setenv(variable, "whsec_" + "c2VjcmV0" * 4)
    # With an empty table it connects to no destination.
    Path("outbox.toml").write_text(re.sub(r'(?m)^ca_file = ".*?"', "", block))
    command("relay", "--drain")


def test_delays_and_flows(shop, command):
    delay, flow, report = blocks("flows")
    handlers = outbox.Handlers()
    for name in "reserve", "charge", "pack", "ship":
        handlers.task(name)(lambda _: None)
    with shop.transaction() as conn:
        assert run(delay, conn=conn)["in_time"]
        run(flow, conn=conn)
    with outbox.Relay(shop.url, handlers=handlers):
        eventually(lambda: shop.status("order-42:charge") == "awaiting_report")
        listing, showing, cancelling = commands("flows")
        assert "order-42" in command(*listing)
        assert "reserve" in command(*showing)
        given = {"task_id": "order-42:charge", "CardDeclined": ZeroDivisionError}
        with shop.connect() as conn:
            run(report, given, conn=conn, charge=lambda: 1 / 0)
            command("retry", "order-42:charge")
            run(report, given, conn=conn, charge=lambda: 7)
        eventually(lambda: shop.status("order-42:ship") == "delivered")
    command(*cancelling)


def test_schedules(shop, command):
    run(*blocks("schedules"), dsn=shop.url)
    command("schedule", "trigger", "fund-income", "--date", "2026-09-30")
    with shop.transaction() as conn:
        (message,) = outbox.list_task_messages(conn)
    assert message.headers["scheduled-for"] == "2026-09-30T18:00:00+08:00"


def test_testing(sqlite_url):
    handlers = outbox.Handlers()

    def pay(conn, order_id):
        paid = outbox.TaskMessage("order.paid", outbox.Handler("ship"), {"order_id": order_id})
        outbox.accept_task_message(conn, paid)

    @handlers.task("ship")
    def ship(task):
        outbox.accept_task_message(conn, outbox.TaskMessage("order.shipped", outbox.Kafka("orders"), 1))

    with closing(App(sqlite_url).connect()) as conn:
        outbox.migrate(conn)
        run(*blocks("testing"), pay=pay, handlers=handlers)["test_paying_tells_the_warehouse"](conn)


def test_frameworks(postgres_url, kafka):
    session, revision, environment, lifespan, django = blocks("frameworks")
    app = App(postgres_url)
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://", creator=app.connect, poolclass=sqlalchemy.NullPool
    )

    class Order(orm.declarative_base()):
        __tablename__ = "orders"
        id = orm.mapped_column(sqlalchemy.Integer, primary_key=True)

    with engine.begin() as conn:
        Order.metadata.create_all(conn)
        run(revision, op=Operations(MigrationContext.configure(conn)))["upgrade"]()
        options = {}
        context = SimpleNamespace(configure=options.update)
        run(environment, context=context, connection=conn, target_metadata=Order.metadata)
        assert compare_metadata(MigrationContext.configure(conn, opts=options), Order.metadata) == []

    topic = kafka.new_topic()
    run(session.replace('"orders"', repr(topic)), Session=orm.Session, engine=engine, order=Order())
    lifespan = lifespan.replace("kafka:9092", kafka.address)

    async def serve():
        names = run(lifespan, asynccontextmanager=asynccontextmanager, database_url=postgres_url)
        async with names["lifespan"](None):
            await asyncio.to_thread(eventually, lambda: app.counts() == {"delivered": 1})

    asyncio.run(serve())
    assert [record.value() for record in kafka.read(topic)] == [b'{"id":1}']

    configure_django()
    connections["default"] = ConnectionHandler({"default": django_database(postgres_url)})["default"]
    with closing(connections["default"]):
        run(django, order=SimpleNamespace(pk=2, save=lambda: None))
    assert app.counts() == {"delivered": 1, "pending": 1}


def test_a_mounted_dashboard(shop, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", shop.url)
    monkeypatch.setenv("OUTBOX_TOKEN", TOKEN)
    with served(run(*blocks("dashboard"))["app"]) as origin:
        assert "<title>" in httpx.get(f"{origin}/outbox/").text


def test_reports_with_curl(shop):
    step = outbox.Step("charge", outbox.TaskMessage("charge", outbox.Kafka("orders"), 1), reports=True)
    with shop.transaction() as conn:
        for flow_id in "order-42", "order-43":
            outbox.accept_flow(conn, outbox.Flow("fulfil", [step], flow_id=flow_id))
    with served(create_app(shop.url, token=TOKEN)) as origin:
        script = blocks("dashboard", "sh")[-1].replace("http://127.0.0.1:8425", origin)
        subprocess.run(["sh", "-ec", f"OUTBOX_TOKEN={TOKEN}\n{script}"], check=True)
    assert (shop.status("order-42:charge"), shop.status("order-43:charge")) == ("delivered", "dead")


def test_the_runbooks_commands(shop, command):
    shop.send(outbox.Http("https://old.example/hooks"), "invoice-17")
    for arguments in commands("runbook"):
        shop.sql("UPDATE local_task_message SET status = 4 WHERE status = 0")
        command(*arguments)
    assert (shop.get("invoice-17").destination, shop.status("invoice-17")) == (
        "https://new.example",
        "cancelled",
    )
