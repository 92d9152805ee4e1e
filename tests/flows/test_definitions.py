from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outbox import Flow, InvalidFlowError, Kafka, Step, TaskMessage

MESSAGE = TaskMessage("step", Kafka("steps"), {})


def flow(**graph):
    return Flow("flow", [Step(name, MESSAGE, after=list(after)) for name, after in graph.items()])


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: flow(), "1 to 100,000 steps, not 0"),
        (lambda: flow(a="c", b="a", c="b"), "cycle: 'a' -> 'b' -> 'c' -> 'a'"),
        (lambda: flow(a="a"), "cycle: 'a' -> 'a'"),
        (lambda: flow(a="z"), "step 'a' comes after 'z', which is not a step"),
        (lambda: Flow("flow", [Step("a", MESSAGE)] * 2), "two steps are named 'a'"),
        (lambda: Flow("flow", [Step("a", MESSAGE)] * 100_001), "not 100,001"),
        (lambda: Flow("flow", [MESSAGE]), "must be a Step"),
        (lambda: Flow("flow", [Step("a" * 250, MESSAGE)]), "255 bytes"),
        (lambda: Step("a", MESSAGE, timeout=timedelta(1)), "reports=True"),
    ],
)
def test_a_flow_that_cannot_run_is_refused_with_the_place(make, complaint):
    with pytest.raises(InvalidFlowError, match=complaint):
        make()


def test_one_name_in_after_is_a_name_and_not_its_letters():
    assert Step("b", MESSAGE, after="charge").after == ("charge",)


@given(st.dictionaries(st.sampled_from("abcde"), st.lists(st.sampled_from("abcdef"), max_size=2)))
def test_a_graph_is_accepted_exactly_when_every_step_can_finish(graph):
    finished = set()
    for _ in graph:
        finished |= {name for name, after in graph.items() if finished.issuperset(after)}
    if graph and finished == graph.keys():
        assert len(flow(**graph).steps) == len(graph)
    else:
        with pytest.raises(InvalidFlowError):
            flow(**graph)
