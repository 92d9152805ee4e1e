"""The package as users get it, used from a folder outside the checkout."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import free_port

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")

# For each extra, a program that needs it.
EXTRAS = {
    "mysql": "import outbox.infrastructure.databases.mysql",
    "rabbitmq": "import outbox.infrastructure.notifiers.rabbitmq",
    "rocketmq": "import outbox.infrastructure.notifiers.rocketmq",
    "dashboard": "from outbox.dashboard import create_app; create_app('sqlite:///shop.db')",
    "metrics": "import outbox\noutbox.migrate('sqlite:///a.db')\n"
    "with outbox.Relay('sqlite:///a.db', listen='127.0.0.1:{port}'): pass",
    "calendars": "from outbox import *\n"
    "Schedule('s', TaskMessage('t', Kafka('t'), 1), cron='0 9 * * *', calendar='XSHG')",
}


def run(*command, cwd, check=True):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=170)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done.stdout + done.stderr


def install(requirement, folder):
    run(UV, "venv", "--python", sys.executable, "env", cwd=folder)
    pins = ROOT / "requirements" / "dev.txt"
    run(UV, "pip", "install", "--python", "env", "--constraints", pins, requirement, cwd=folder)
    return folder / "env" / "bin"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.fixture
def git_url(tmp_path_factory):
    """A repository of the sources as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in "outbox", "sql":
        shutil.copytree(ROOT / name, folder / name)
    for name in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(ROOT / name, folder)
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for arguments in ["init"], ["add", "."], ["commit", "-m", "Sources"]:
        run(*git, *arguments, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_the_readmes_example_runs_and_the_command_relays(request, source, tmp_path, receiver):
    programs = install(request.getfixturevalue(source), tmp_path)
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert run(programs / "python", "-c", example, cwd=tmp_path) == "shipping {'order_id': 42}\n"

    database = "--database", "sqlite:///other.db"
    run(programs / "outbox", "migrate", *database, cwd=tmp_path)
    accept = f"""
import sqlite3, sys, outbox
message = outbox.TaskMessage("t", outbox.Http("{receiver.origin}"), 1, task_id="a")
with sqlite3.connect("other.db") as conn:
    outbox.accept_task_message(conn, message)
assert not {{"confluent_kafka", "httpx", "psycopg", "typer"}} & sys.modules.keys()
"""
    run(programs / "python", "-c", accept, cwd=tmp_path)
    run(programs / "outbox", "relay", "--drain", *database, cwd=tmp_path)
    assert receiver.taken == ["a"]
    assert list(tmp_path.glob("env/lib/*/site-packages/outbox/py.typed"))


def test_a_missing_extra_is_named(wheel, tmp_path):
    python = install(wheel, tmp_path) / "python"
    for extra, program in EXTRAS.items():
        printed = run(python, "-c", program.format(port=free_port()), cwd=tmp_path, check=False)
        assert f"local-task-message[{extra}]" in printed


@pytest.mark.parametrize("extra", EXTRAS)
def test_each_extra_works_alone(wheel, tmp_path, extra):
    python = install(f"{wheel}[{extra}]", tmp_path) / "python"
    run(python, "-c", EXTRAS[extra].format(port=free_port()), cwd=tmp_path)
