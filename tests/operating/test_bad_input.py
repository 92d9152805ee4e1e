"""Each mistake gets one line that names the cause, and quotes no secret."""

from importlib.metadata import version

import pytest

import outbox
from tests.support import App, run_outbox


def one_line(printed):
    assert printed.startswith("error: ")
    assert printed.count("\n") == 1
    assert "MARKER" not in printed
    return printed


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("oracle://user:MARKER@127.0.0.1/db", "must start with postgresql://"),
        ("shop.db", "must start with"),
        ("sqlite://shop.db", "sqlite:///relative.db"),
        ("sqlite:///missing.db", "outbox migrate"),
        ("postgresql://user:MARKER@127.0.0.1:1/db", "cannot connect"),
        ("postgres://user:a@MARKER@127.0.0.1:1/db", "percent-encode"),
        ("postgresql+psycopg://user:MARKER/x@127.0.0.1:1/db", "percent-encode"),
        ("postgresql://user:%MARKER@127.0.0.1:1/db", "percent-encode"),
        ("mysql+pymysql://user:MARKER@127.0.0.1:1/db", "cannot connect"),
        ("mysql://user:MARKER/x@127.0.0.1:1/db", "percent-encode"),
        ("mysql://user:MARKER@127.0.0.1:1", "names a database"),
    ],
)
def test_a_bad_database_url(command, url, complaint):
    assert complaint in one_line(command("status", "--database", url, code=2))


def test_an_app_that_fails_to_import_is_an_error_and_not_work_left(sqlite_url, tmp_path):
    (tmp_path / "boom.py").write_text("handlers = {}['missing']")
    ended = run_outbox("relay", "--drain", "--app", "boom:handlers", "--database", sqlite_url, cwd=tmp_path)
    assert ended.returncode == 2
    assert "KeyError: 'missing' (boom.py:1)" in one_line(ended.stderr)


def test_a_url_given_without_its_flag_is_quoted_without_its_password(command):
    printed = command("status", "postgresql://user:MARKER@host/db", code=2)
    assert "unexpected extra argument" in printed and "MARKER" not in printed


def test_help_and_version(command):
    assert command(code=2).startswith("Usage: outbox")
    assert command("--version").split() == ["outbox", version("local-task-message")]


def test_no_database(command):
    assert "--database" in one_line(command("status", code=2))


def test_missing_and_newer_tables(command, empty_url):
    app = App(empty_url)
    app.sql("CREATE TABLE orders (id integer)")
    assert "run `outbox migrate`" in one_line(command("list", "--database", empty_url, code=2))
    command("migrate", "--database", empty_url)
    app.sql("INSERT INTO local_task_migration VALUES (999)")
    for name in "status", "migrate":
        assert "upgrade local-task-message" in one_line(command(name, "--database", empty_url, code=2))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--houses", "4-1"], "not a house list"),
        (["--houses", "0-10"], "has houses 0-9"),
        (["--retention", "7"], "a number and a unit"),
        (["--app", "nowhere:handlers"], "module:handlers"),
        (["--config", "missing.toml"], "cannot read missing.toml"),
    ],
)
def test_a_bad_flag_stops_a_relay_at_its_start(sqlite_url, arguments, complaint):
    outbox.migrate(sqlite_url)
    ended = run_outbox("relay", "--database", sqlite_url, *arguments)
    assert ended.returncode == 2
    assert complaint in one_line(ended.stderr)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["list", "--status", "failed"], "use one of pending"),
        (["list", "--since", "01/02/2027"], "year first"),
        (["pause", "orders"], "kafka:orders"),
        (["pause", "kafka:"], "kafka:orders"),
        (["pause", "handler:*"], "name each"),
        (["pause", "api.example/hooks/MARKER"], "'api.example' is not a destination"),
        (["purge", "--older-than", "6M"], "minutes or months"),
        (["retarget", "x", "--url", "example.test/MARKER"], "http:// or https://"),
        (["retarget", "x"], "exactly one of"),
        (["migrate", "--house-count", "0"], "from 1 to 256"),
    ],
)
def test_a_bad_argument(command, sqlite_url, arguments, complaint):
    assert complaint in one_line(command(*arguments, "--database", sqlite_url, code=2))


@pytest.mark.parametrize(
    ("toml", "complaint"),
    [
        ('retension = "1d"', "unknown setting 'retension': did you mean retention?"),
        (
            '[endpoints.a]\nurl = "http://a.test"\nsecret = "MARKER"',
            "under [endpoints]: did you mean secrets?",
        ),
        ('[destinations."kafka:a"]\nconcurrency = 0', "concurrency"),
        ('database = "${NOT_SET_ANYWHERE}"', "NOT_SET_ANYWHERE, which is not set"),
        ('database = "${URL:-MARKER}"', "write ${URL}"),
        ("token = MARKER", "line 1"),
    ],
)
def test_a_bad_settings_file(command, tmp_path, toml, complaint):
    (tmp_path / "outbox.toml").write_text(toml)
    assert complaint in one_line(command("status", code=2))


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"destinations": {"orders": {}}}, "not a destination"),
        ({"destinations": {"*": {"rate_limit": "fast"}}}, "not a rate"),
        ({"destinations": {"*": {"timeout": "0"}}}, "above zero"),
        ({"retention": 7}, "needs a unit"),
        ({"house": 1}, "did you mean houses"),
    ],
)
def test_a_bad_keyword_stops_an_embedded_relay(sqlite_url, settings, complaint):
    with pytest.raises(outbox.SettingsError, match=complaint), outbox.Relay(sqlite_url, **settings):
        pass


def test_flags_come_before_variables_and_variables_before_the_file(command, tmp_path, monkeypatch):
    (tmp_path / "outbox.toml").write_text(
        'database = "sqlite:///${NAME}.db"\nrabbitmq = "${ONLY_RELAYS_NEED_THIS}"'
    )
    monkeypatch.setenv("NAME", "file")
    monkeypatch.setenv("OUTBOX_SERVICE_HOST", "set by Kubernetes")
    command("migrate")
    monkeypatch.setenv("OUTBOX_DATABASE", "sqlite:///variable.db")
    command("migrate")
    command("migrate", "--database", "sqlite:///flag.db")
    assert {path.stem for path in tmp_path.glob("*.db")} == {"file", "variable", "flag"}
    monkeypatch.setenv("OUTBOX_DATABSE", "sqlite:///typo.db")
    assert "did you mean OUTBOX_DATABASE" in command("status", code=2)


def test_a_file_saved_on_windows_with_accents_reads_like_any_other(command, tmp_path):
    text = '# café\r\ndatabase = "sqlite:///données.db"\r\n'
    (tmp_path / "outbox.toml").write_bytes(text.encode("utf-8-sig"))
    command("migrate")
    assert (tmp_path / "données.db").exists()
    (tmp_path / "outbox.toml").write_bytes(text.encode("cp1252"))
    assert "not UTF-8" in one_line(command("status", code=2))
