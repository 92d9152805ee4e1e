import pytest

from tests.servers import Unavailable

from .run import run


def run_sabotaged(how, logs):
    relay = "tests.chaos.sabotage", how
    return run("sqlite", 1000, 0, 1, logs, spacing=2, destinations=["http"], relay=relay)


def test_a_relay_that_marks_before_it_sends_is_caught_losing_messages(tmp_path):
    assert "lost" in run_sabotaged("mark-before-send", tmp_path).violations


def test_a_relay_that_ignores_keys_is_caught_out_of_order(tmp_path):
    assert list(run_sabotaged("ignore-keys", tmp_path).violations) == ["out of order"]


def test_the_guarantees_hold_through_every_kind_of_fault(tmp_path):
    try:
        report = run("postgresql", 10_000, 17, 1, tmp_path)
    except Unavailable as reason:
        pytest.skip(str(reason))

    assert not report.violations, f"{report}\nThe logs are in {tmp_path}"
    assert len({fault.kind for fault in report.faults}) == 17
    assert len(report.entries) >= 10_000
    assert {entry.destination for entry in report.entries} == {"kafka", "rabbitmq", "http"}
    assert any(entry.delay for entry in report.entries)
    assert any(entry.parents for entry in report.entries)
