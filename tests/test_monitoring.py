"""A relay's health, metrics and spans."""

import asyncio
import json
import logging
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest
from opentelemetry.sdk.trace import TracerProvider
from prometheus_client.parser import text_string_to_metric_families

import outbox
from outbox import Handler, Http, Relay
from outbox.interfaces.monitoring_reading import Reading
from tests.servers import FaultProxy, free_port
from tests.servers.process import HOST, listens
from tests.support import eventually

on_sqlite = pytest.mark.parametrize("empty_url", ["sqlite_url"], indirect=True)


class Monitor:
    def __init__(self):
        self.port = free_port()
        self.listen = f"{HOST}:{self.port}"

    def get(self, path):
        return httpx.get(f"http://{self.listen}{path}", timeout=20, trust_env=False)

    def samples(self, name, **labels):
        return [
            sample
            for family in text_string_to_metric_families(self.get("/metrics").text)
            for sample in family.samples
            if sample.name == f"outbox_{name}" and sample.labels.items() >= labels.items()
        ]

    def value(self, name, **labels):
        return sum(sample.value for sample in self.samples(name, **labels))


@pytest.fixture
def monitor():
    return Monitor()


def test_metrics_count_outcomes_and_the_backlog(app, receiver, start_relay, monitor):
    receiver.answer = lambda arrival: 400 if arrival.task_id == "bad" else 200
    app.send(receiver.http(), "a", "b", "c")
    app.send(receiver.http(), "bad", "follower", ordering_key="key", max_attempts=1)
    start_relay(listen=monitor.listen)
    eventually(lambda: app.counts() == {"delivered": 3, "dead": 1, "held": 1})

    assert monitor.value("sends_total", destination=receiver.origin, outcome="acknowledged") == 3
    assert monitor.value("sends_total", outcome="refused") == 1
    assert monitor.value("send_seconds_count", kind="http") == 4
    assert monitor.value("messages", status="dead") == 1
    assert monitor.value("destination_backlog", destination=receiver.origin, state="failing") == 2
    assert (monitor.value("houses_held"), monitor.value("houses_unowned")) == (10, 0)


@on_sqlite
def test_a_destinations_outage_shows_in_the_metrics_and_is_not_ill_health(
    app, receiver, start_relay, monitor
):
    receiver.answer = lambda _: 503
    app.send(receiver.http(), "a")
    start_relay(listen=monitor.listen)

    eventually(lambda: monitor.value("destination_backlog", state="unavailable") == 1)
    assert monitor.value("sends_total", outcome="unavailable") >= 1
    assert monitor.value("oldest_due_seconds") > 0
    assert (monitor.get("/healthz").status_code, monitor.value("healthy")) == (200, 1)


def test_health_is_bad_while_the_database_is_away_and_metrics_still_answer(postgres_url, monitor):
    outbox.migrate(postgres_url)
    with (
        FaultProxy(urlsplit(postgres_url).port) as proxy,
        Relay(proxy.url_for(postgres_url), listen=monitor.listen),
    ):
        assert monitor.get("/healthz").text == "ok\n"
        proxy.stop()
        eventually(lambda: monitor.get("/healthz").status_code == 503)
        assert "leases" in monitor.get("/healthz").text
        assert [it.value for it in monitor.samples("backlog_readable")] == [0]
        assert not monitor.samples("messages")
        proxy.start()
        eventually(lambda: monitor.get("/healthz").status_code == 200)


@on_sqlite
def test_labels_are_bounded_however_many_destinations_there_are(app, start_relay, monitor):
    handlers = outbox.Handlers()
    for number in range(130):
        handlers.task(f"h{number}")(lambda _: 1 / 0)
    app.accept(*(outbox.TaskMessage("t", Handler(name), "", max_attempts=1) for name in handlers.names))
    start_relay(listen=monitor.listen, handlers=handlers)
    eventually(lambda: app.counts() == {"dead": 130})

    for samples in monitor.samples("sends_total", outcome="refused"), monitor.samples("destination_backlog"):
        assert (len(samples), sum(sample.value for sample in samples)) == (101, 130)


@on_sqlite
def test_metrics_hold_no_secret_and_keep_odd_names_whole(app, receiver, start_relay, monitor):
    receiver.answer = lambda _: 500
    odd = 'a"} 1\n<b>\\'
    url = f"http://user:MARKER@{HOST}:{receiver.port}/MARKER?key=MARKER"
    app.send(Http(url, authorization="Bearer MARKER"), "a", headers={"x-key": "MARKER"}, max_attempts=1)
    app.send(Handler(odd), "b")
    start_relay(listen=monitor.listen, token="MARKER")
    eventually(lambda: app.status("a") == "dead")

    assert monitor.value("destination_backlog", destination=f"handler:{odd}") == 1
    assert receiver.origin in monitor.get("/metrics").text
    assert "MARKER" not in monitor.get("/metrics").text + monitor.get("/healthz").text


@on_sqlite
def test_listening_leaves_signals_and_logging_alone_and_ends_with_the_relay(url, monitor, caplog):
    def state():
        return signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), logging.root.handlers[:]

    before = state()
    with Relay(url, listen=monitor.listen):
        with socket.create_connection((HOST, monitor.port)) as nonsense:
            nonsense.sendall(b"\xff\x00")
        idle = socket.create_connection((HOST, monitor.port))
        assert monitor.get("/elsewhere").status_code == 404
        assert state() == before
    idle.close()
    assert not listens(monitor.port)
    assert not caplog.records


@on_sqlite
def test_an_address_that_cannot_be_used_is_refused_before_any_house_is_taken(app, receiver):
    for listen, error in ("nonsense", "HOST:PORT"), (f"{HOST}:{receiver.port}", "in use"):
        with pytest.raises(outbox.SettingsError, match=error), Relay(app.url, listen=listen):
            pass
    assert not app.owners()


@on_sqlite
def test_listening_without_the_extra_names_it(url, monitor, monkeypatch):
    monkeypatch.delitem(sys.modules, "outbox.interfaces.monitoring_metrics", raising=False)
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    with pytest.raises(outbox.MissingExtraError, match=r"\[metrics\]"), Relay(url, listen=monitor.listen):
        pass


def test_all_who_ask_at_once_share_one_read_even_if_one_gives_up():
    async def ask():
        reads, may_end = [], asyncio.Event()

        async def read():
            reads.append(len(reads) + 1)
            await may_end.wait()
            return reads[-1]

        reading = Reading(read)
        impatient, *others = (asyncio.create_task(reading.get()) for _ in range(4))
        await asyncio.sleep(0)
        impatient.cancel()
        may_end.set()
        return [*await asyncio.gather(*others), await reading.get()]

    assert asyncio.run(ask()) == [1, 1, 1, 1]


# A process can be given a tracer provider only once.
TRACED = """if True:
    import json, sys
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    import outbox
    from tests.support import App, eventually

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    tracer, app, handlers = trace.get_tracer("shop"), App(sys.argv[1]), outbox.Handlers()

    @handlers.task("sync")
    def in_a_thread(task):
        tracer.start_span("sync work").end()

    @handlers.task("async")
    async def on_the_loop(task):
        tracer.start_span("async work").end()

    with tracer.start_as_current_span("checkout"):
        app.send(outbox.Http(sys.argv[2] + "/MARKER"), "hook")
        app.send(outbox.Handler("sync"), "sync")
        app.send(outbox.Handler("async"), "async")
    app.send(outbox.Http(sys.argv[2]), "untraced")
    with outbox.Relay(app.url, handlers=handlers, destinations={"*": {"first_wait": "10ms"}}):
        eventually(lambda: app.counts() == {"delivered": 4})
    print(json.dumps([json.loads(span.to_json()) for span in exporter.get_finished_spans()]))
"""


@on_sqlite
def test_a_trace_runs_from_accept_through_each_send_to_the_consumer(url, receiver):
    receiver.answer = lambda it: 500 if it.task_id == "hook" and receiver.ids.count("hook") == 1 else 200
    output = subprocess.check_output([sys.executable, "-c", TRACED, url, receiver.origin], text=True)
    spans = json.loads(output)
    named = {span["name"]: span for span in spans}
    sends = [span for span in spans if span["kind"] == "SpanKind.PRODUCER"]
    hooks = [span for span in sends if span["name"] == f"send {receiver.origin}"]

    assert [span["parent_id"] for span in sends] == [named["checkout"]["context"]["span_id"]] * 4
    for name in "sync", "async":
        assert named[f"{name} work"]["parent_id"] == named[f"send handler:{name}"]["context"]["span_id"]
    assert [span["status"]["status_code"] for span in hooks] == ["ERROR", "UNSET"]
    assert [
        it.headers["traceparent"].split("-")[1:3] for it in receiver.arrivals if it.task_id == "hook"
    ] == [[span["context"]["trace_id"][2:], span["context"]["span_id"][2:]] for span in hooks]
    assert "MARKER" not in output


@on_sqlite
def test_a_relay_that_does_not_trace_passes_the_trace_on_unchanged(app, receiver, start_relay):
    with TracerProvider().get_tracer("shop").start_as_current_span("checkout") as span:
        app.send(receiver.http(), "a")
    start_relay()
    (arrival,) = eventually(lambda: receiver.arrivals)
    context = span.get_span_context()
    assert arrival.headers["traceparent"].startswith(f"00-{context.trace_id:032x}-{context.span_id:016x}")


def test_accepting_waits_for_a_thread_that_is_still_importing_opentelemetry(sqlite_url):
    program = """if True:
        import sys, threading, time
        import outbox
        from tests.support import App

        class Slow:
            def find_spec(self, name, *_):
                if name == "opentelemetry.trace.propagation":
                    half_way.set()
                    time.sleep(0.5)

        outbox.migrate(sys.argv[1])
        half_way = threading.Event()
        sys.meta_path.insert(0, Slow())
        threading.Thread(target=__import__, args=["opentelemetry.trace"]).start()
        assert half_way.wait(60)
        assert App(sys.argv[1]).send(outbox.Kafka("t"), "a") == 1
    """
    subprocess.run([sys.executable, "-c", program, sqlite_url], check=True)
