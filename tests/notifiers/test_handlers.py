import asyncio
import subprocess
import sys
import threading
from decimal import Decimal

import pytest

from outbox.domain.delivery import ACKNOWLEDGED, Acknowledged, Invalid, Limits, Refused, Unavailable
from outbox.domain.errors import PermanentError, SettingsError
from outbox.domain.handlers import Handlers
from outbox.domain.notify import Handler
from outbox.domain.status import Role
from outbox.infrastructure.notifiers.handler import HandlerNotifier

from .support import PATIENCE, SECRET, delivery, send_one, until_acknowledged

WORK = Handler("work")


async def earlier_steps(task_id):
    return {"earlier": task_id}


def as_async(function):
    async def handler(task):
        return function(task)

    return handler


def behind_a_plain_decorator(function):
    return lambda task: as_async(function)(task)


@pytest.fixture
def serving(opened):
    def build(function, results_of=earlier_steps, **options):
        handlers = Handlers()
        handlers.task("work", **options)(function)
        handlers.task("other")(lambda task: None)
        return opened(HandlerNotifier(handlers, results_of))

    return build


@pytest.fixture(params=[lambda it: it, as_async, behind_a_plain_decorator], ids=["sync", "async", "wrapped"])
def outcome_of(request, run, serving):
    return lambda function, **fields: run(
        send_one(serving(request.param(function)), delivery(WORK, **fields))
    )


def test_a_handler_is_given_its_task(outcome_of):
    seen = []
    assert outcome_of(seen.append, payload=b'{"n": 1}', task_id="t", attempts=2) is ACKNOWLEDGED
    [task] = seen
    assert (task.task_id, task.json(), task.attempt, task.headers, task.results) == ("t", {"n": 1}, 3, {}, {})


@pytest.mark.parametrize(
    ("error", "kind"),
    [(ValueError, Refused), (TimeoutError, Refused), (SystemExit, Refused), (PermanentError, Invalid)],
)
def test_raising_is_refused_unless_permanent(outcome_of, error, kind):
    def fail(task):
        raise error(f"no luck at https://billing.test/{SECRET}")

    outcome = outcome_of(fail)
    assert type(outcome) is kind
    assert outcome.reason.startswith(f"{error.__name__}: no luck at https://billing.test/…")


@pytest.mark.parametrize("error", [StopIteration, asyncio.CancelledError])
def test_an_error_that_asyncio_treats_specially_is_refused_too(outcome_of, error):
    def fail(task):
        raise error

    outcome = outcome_of(fail)
    assert isinstance(outcome, Refused)
    assert "timed out" not in outcome.reason


def test_a_step_reads_earlier_results_and_returns_its_own(outcome_of):
    outcome = outcome_of(lambda task: [task.results, Decimal("1.50")], task_id="t", role=Role.STEP)
    assert outcome == Acknowledged('[{"earlier":"t"},"1.50"]')
    assert outcome_of(lambda task: None, role=Role.STEP) is ACKNOWLEDGED


@pytest.mark.parametrize("result", [object(), float("nan"), "x" * 65_535], ids=["object", "nan", "large"])
def test_a_result_that_cannot_be_stored_matters_only_in_a_flow(outcome_of, result):
    assert isinstance(outcome_of(lambda task: result, role=Role.STEP), Invalid)
    assert outcome_of(lambda task: result) is ACKNOWLEDGED


def test_a_step_does_not_start_without_the_earlier_results(run, serving):
    async def broken(task_id):
        raise ConnectionError

    seen = []
    assert isinstance(
        run(send_one(serving(seen.append, broken), delivery(WORK, role=Role.STEP))), Unavailable
    )
    assert seen == []


def test_an_unregistered_name_is_unavailable(run, serving):
    outcome = run(send_one(serving(print), delivery(Handler("nobody"))))
    assert outcome == Unavailable("the handler 'nobody' is not configured in this relay")


def test_the_limits_are_the_handlers_own(serving):
    assert serving(print, timeout=5, concurrency=2).limits("handler:work") == Limits(1, 2, 5, ceiling=2)


@pytest.mark.parametrize("wrapped", [False, True])
def test_an_async_handler_is_cancelled_at_its_time_out_and_frees_its_slot(run, serving, wrapped):
    cancelled = asyncio.Event()

    async def hang(task):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    async def send_twice():
        return [await send_one(notifier, delivery(WORK), 0.2) for _ in range(2)]

    notifier = serving((lambda task: hang(task)) if wrapped else hang, concurrency=1)
    assert run(send_twice()) == [Refused("the handler timed out after 0.2 s")] * 2
    run(asyncio.wait_for(cancelled.wait(), PATIENCE))


def test_a_timed_out_sync_handler_keeps_its_slot_and_its_message_and_blocks_no_other(run, serving):
    release, started = threading.Event(), []
    notifier = serving(lambda task: (started.append(task.task_id), release.wait(60)), concurrency=2)
    first, second, third = (delivery(WORK, task_id=name) for name in "abc")
    kinds = [type(run(send_one(notifier, it, 0.05))) for it in (first, first, second, third)]
    assert kinds == [Refused, Unavailable, Refused, Unavailable]
    assert run(send_one(notifier, delivery(Handler("other")))) is ACKNOWLEDGED

    release.set()
    until_acknowledged(run, notifier, third)
    assert sorted(started) == ["a", "b", "c"]


def test_a_stuck_sync_handler_does_not_hold_up_the_exit():
    program = """if True:
        import asyncio, threading
        from outbox.domain.handlers import Handlers
        from outbox.domain.notify import Handler
        from outbox.infrastructure.notifiers.handler import HandlerNotifier
        from tests.notifiers.support import delivery

        handlers = Handlers()
        handlers.task("work")(lambda task: threading.Event().wait())
        print(asyncio.run(HandlerNotifier(handlers, None).send([delivery(Handler("work"))], 0.05)))
    """
    assert "timed out" in subprocess.check_output(
        [sys.executable, "-c", program], text=True, timeout=PATIENCE
    )


@pytest.mark.parametrize(
    ("register", "complaint"),
    [
        (lambda handlers: handlers.task("taken")(print), "already registered"),
        (lambda handlers: handlers.task(print), r'write @handlers.task\("name"\)'),
        (lambda handlers: handlers.task("a", timeout=0), "timeout"),
        (lambda handlers: handlers.task("a", concurrency=0), "concurrency"),
        (lambda handlers: handlers.task("a")(lambda task: (yield)), "generator"),
        (lambda handlers: [handlers.endpoints(print), handlers.endpoints(print)], "already registered"),
    ],
)
def test_a_mistake_in_registering_is_named(register, complaint):
    handlers = Handlers()
    assert handlers.task("taken")(print) is print
    with pytest.raises(SettingsError, match=complaint):
        register(handlers)
    assert handlers.names == {"taken"}
