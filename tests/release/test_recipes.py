"""The shell commands, service definitions and alert rules in `docs/`, with only their addresses changed."""

import configparser
import json
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import yaml

import outbox
from tests.callers.apps import django_database
from tests.release.test_guides import blocks
from tests.servers import Unavailable, free_port
from tests.servers.process import HOST, listens
from tests.servers.supply import program
from tests.support import App, eventually
from tests.support.process import environment

BIN = Path(sys.executable).parent


@contextmanager
def service(script, folder, **variables):
    """Runs a script whose last command goes on until SIGTERM. Installing has tests of its own."""
    *first, last = (line for line in script.splitlines() if not line.startswith("pip "))
    env = environment(variables)
    env["PATH"] = f"{BIN}:{env['PATH']}"
    with subprocess.Popen(["sh", "-ec", "\n".join([*first, f"exec {last}"])], cwd=folder, env=env) as process:
        try:
            yield
            process.terminate()
            assert process.wait(60) in (0, -signal.SIGTERM)
        finally:
            process.kill()


def get(port, path):
    eventually(lambda: listens(port), 60)
    return httpx.get(f"http://{HOST}:{port}{path}", timeout=20, trust_env=False)


@pytest.fixture
def empty_url(postgres_url):
    return postgres_url


def test_the_first_relay(postgres_url, kafka, tmp_path):
    [script], app, topic = blocks("relays", "sh"), App(postgres_url), kafka.new_topic()
    script = script.replace("postgresql://localhost/shop", app.url).replace("localhost:9092", kafka.address)
    with service(script, tmp_path):
        eventually(lambda: app.sql("SELECT to_regclass('local_task_house')")[0][0], 60)
        app.send(outbox.Kafka(topic), "a")
        eventually(lambda: app.status("a") == "delivered", 60)
    assert len(kafka.read(topic)) == 1


def test_kubernetes_runs_a_relay_that_passes_its_probe(url, tmp_path):
    [container] = yaml.safe_load(*blocks("relays", "yaml"))["spec"]["template"]["spec"]["containers"]
    probe, port = container["livenessProbe"]["httpGet"], free_port()
    script = shlex.join(container["command"]).replace(f"0.0.0.0:{probe['port']}", f"{HOST}:{port}")
    with service(script, tmp_path, OUTBOX_DATABASE=url):
        eventually(lambda: get(port, probe["path"]).status_code == 200)


def test_systemd_runs_a_relay_that_leaves_when_it_is_stopped(app, tmp_path):
    unit = configparser.ConfigParser()
    unit.read_string(*blocks("relays", "ini"))
    script = unit["Service"]["ExecStart"].replace("/opt/shop/.venv/bin", str(BIN))
    (tmp_path / "outbox.toml").write_text('database = "${DATABASE_URL}"')
    with service(script.replace("/etc/shop", str(tmp_path)), "/", DATABASE_URL=app.url):
        eventually(app.owners, 60)
    assert not app.owners()


def test_the_dashboard_with_and_without_a_token(url, tmp_path):
    plain, guarded, _ = blocks("dashboard", "sh")
    port = free_port()
    with service(plain.replace("postgresql://localhost/shop", url), tmp_path, OUTBOX_LISTEN=str(port)):
        assert get(port, "/api/overview").status_code == 200
    with service(guarded.replace("0.0.0.0:8425", f"{HOST}:{port}"), tmp_path, OUTBOX_DATABASE=url):
        assert get(port, "/api/overview").status_code == 401


def test_djangos_commands(app, tmp_path):
    [script] = blocks("frameworks", "sh")
    relay, status = script.replace("amqp://rabbit/", f"amqp://{HOST}:{free_port()}/").splitlines()
    databases = dict.fromkeys(["default", "orders"], django_database(app.url))
    (tmp_path / "shop").mkdir()
    for name, text in {
        "manage.py": "from django.core import management; management.execute_from_command_line()",
        "shop/settings.py": f"INSTALLED_APPS = ['outbox.django']\nDATABASES = {databases!r}",
        "shop/tasks.py": "import outbox; handlers = outbox.Handlers(); handlers.task('ship')(print)",
    }.items():
        (tmp_path / name).write_text(text)
    app.send(outbox.Handler("ship"), "a")
    with service(f"{status}\n{relay}", tmp_path, DJANGO_SETTINGS_MODULE="shop.settings"):
        eventually(lambda: app.status("a") == "delivered", 60)


WELL = {
    'outbox_healthy{job="outbox"}': "1x90",
    "outbox_houses_unowned": "0x90",
    "outbox_backlog_readable": "1x90",
    "outbox_oldest_due_seconds": "1x90",
    'outbox_messages{status="dead"}': "0x90",
    'outbox_destination_oldest_seconds{destination="d",state="ok"}': "1x90",
    'outbox_sends_total{destination="d",outcome="acknowledged"}': "0+10x90",
    'outbox_sends_total{destination="d",outcome="refused"}': "0+1x90",
}
OLDEST = 'outbox_destination_oldest_seconds{{destination="e",state="{}"}}'.format
PAUSED = 'outbox_destination_backlog{destination="e",state="paused"}'
# What differs from WELL, and the only alert that is then to fire.
TROUBLES = [
    ({}, None),
    ({"outbox_oldest_due_seconds": "1000x90", PAUSED: "5x90", OLDEST("paused"): "1000x90"}, None),
    ({'outbox_healthy{job="outbox"}': "0x90"}, "OutboxHasNoHealthyRelay"),
    ({"outbox_houses_unowned": "1x90"}, "OutboxHousesUnowned"),
    ({"outbox_oldest_due_seconds": "1000x90"}, "OutboxLagging"),
    ({OLDEST("unavailable"): "400x90"}, "OutboxDestinationLate"),
    ({'outbox_sends_total{destination="d",outcome="refused"}': "0+20x90"}, "OutboxDestinationRefusing"),
    ({OLDEST("failing"): "4000x90"}, "OutboxBacklogOld"),
    ({'outbox_messages{status="dead"}': "1x90"}, "OutboxDeadMessages"),
    ({"outbox_backlog_readable": "0x90"}, "OutboxBacklogUnreadable"),
]


def test_each_alert_fires_on_its_own_trouble_alone(tmp_path):
    try:
        promtool = program("promtool", "prometheus")
    except Unavailable as reason:
        pytest.skip(str(reason))
    [rules] = blocks("monitoring", "yaml")
    assert {alert for _, alert in TROUBLES if alert} == set(re.findall(r"alert: (\w+)", rules))

    def case(series, alert):
        firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
        asked = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "30m"}
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": it} for name, it in (WELL | series).items()],
            "promql_expr_test": [asked | {"exp_samples": firing}],
        }

    (tmp_path / "rules.yaml").write_text(rules)
    cases = {"rule_files": ["rules.yaml"], "tests": [case(*trouble) for trouble in TROUBLES]}
    (tmp_path / "cases.yaml").write_text(json.dumps(cases))
    subprocess.run([promtool, "test", "rules", "cases.yaml"], cwd=tmp_path, check=True)


def test_a_relay_serves_every_metric_that_the_alerts_name(app, receiver, tmp_path):
    [script], port = blocks("monitoring", "sh"), free_port()
    named = set(re.findall(r"outbox_\w+", *blocks("monitoring", "yaml")))
    receiver.answer = lambda _: 400
    app.send(receiver.http(), "a", max_attempts=1)
    with service(script.replace("0.0.0.0:9425", f"{HOST}:{port}"), tmp_path, OUTBOX_DATABASE=app.url):
        eventually(lambda: named <= set(re.findall(r"(?m)^outbox_\w+", get(port, "/metrics").text)), 60)
