import subprocess
import sys

import pytest

from .checker import Arrival, Entry, check
from .faults import Fault
from .programs import ROOT
from .report import Report
from .soak import grows


def entry(task_id, number=0, *, key=None, delay=0, parents=""):
    return Entry(task_id, "http", 7, key, number, 100, delay, parents)


def arrivals(*task_ids):
    """One a second, from a second after the entries were written."""
    return [Arrival(task_id, "http", 7, at) for at, task_id in enumerate(task_ids, 101)]


def violations(entries, arrived):
    return {rule: culprits for rule, culprits in check(entries, arrived).violations.items() if culprits}


def test_a_committed_message_that_never_arrives_is_lost():
    assert violations([entry("a"), entry("b")], arrivals("a")) == {"lost": ["b"]}


def test_an_arrival_that_was_never_committed_is_a_phantom():
    assert violations([entry("a")], arrivals("a", "b")) == {"phantom": ["b"]}


@pytest.mark.parametrize("change", [{"checksum": 8}, {"destination": "kafka"}])
def test_an_altered_or_misdirected_message_is_not_the_one_committed(change):
    assert violations([entry("a")], [arrivals("a")[0]._replace(**change)]) == {
        "lost": ["a"],
        "phantom": ["a"],
    }


def test_only_first_arrivals_of_one_key_must_be_in_order():
    entries = [entry("a", 0, key="k"), entry("b", 1, key="k"), entry("c", 2, key="other")]
    assert violations(entries, arrivals("c", "a", "b", "a")) == {}
    assert violations(entries, arrivals("b", "a", "b", "c")) == {"out of order": ["a"]}


def test_a_delayed_message_may_be_passed_but_may_not_pass():
    entries = [entry("a", 0, key="k"), entry("b", 1, key="k", delay=0.5), entry("c", 2, key="k")]
    assert violations(entries, arrivals("a", "c", "b")) == {}
    assert violations(entries, arrivals("b", "a", "c")) == {"out of order": ["a"]}


def test_a_message_before_its_delay_is_early():
    assert violations([entry("a", delay=1.1), entry("b", delay=1.1)], arrivals("a", "b")) == {"early": ["a"]}


def test_a_step_before_any_of_its_parents_is_early():
    entries = [entry("a"), entry("b"), entry("c", parents="a b")]
    assert violations(entries, arrivals("a", "b", "c")) == {}
    assert violations(entries, arrivals("a", "c", "b")) == {"early": ["c"]}
    assert violations(entries, arrivals("a", "c")) == {"lost": ["b"], "early": ["c"]}


def test_the_report_gives_each_fault_its_duplicates_and_its_time_to_recover():
    entries = [entry("a"), entry("b")]
    faults = [Fault("kill", "relay0", 101.1, 101.5), Fault("cut", "http", 102.5, 102.6)]
    report = str(Report(entries, check(entries, arrivals("a", "a", "a", "b")), faults))
    assert [line.split() for line in report.splitlines()[-3:]] == [
        ["cut", "1", "0.0", "1.4", "1.4"],
        ["kill", "1", "2.0", "2.5", "2.5"],
        ["all", "2", "1.0", "2.0", "2.5"],
    ]


def test_the_soak_tells_a_leak_from_a_warm_up_and_a_spike():
    assert grows(list(range(100, 200)), slack=5)
    assert not grows([10] * 20 + [100] * 75 + [500] * 5, slack=5)


def test_the_checker_loads_nothing_of_the_library():
    code = "import sys, tests.chaos.checker, tests.chaos.business; sys.exit('outbox' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
