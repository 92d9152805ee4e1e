import os
import subprocess
import sys

import pytest

from outbox.domain.delivery import ACKNOWLEDGED, Invalid, Unavailable
from outbox.domain.errors import SettingsError
from outbox.domain.notify import RocketMQ
from outbox.infrastructure.notifiers.rocketmq import RocketMQNotifier
from tests.servers import free_port

from .support import PATIENCE, SECRET, delivery, send_one


@pytest.fixture
def notifier(rocketmq, opened):
    return opened(RocketMQNotifier(rocketmq.address))


def test_on_a_fifo_topic_the_key_is_the_message_group(run, rocketmq, notifier):
    target = RocketMQ(rocketmq.new_topic(fifo=True), "paid")
    keys = {"a": "order-1", "b": None, "c": "长" * 80, "d": "长" * 80}
    for task_id, key in keys.items():
        assert run(send_one(notifier, delivery(target, task_id=task_id, key=key))) is ACKNOWLEDGED
    found = {it.properties["task-id"]: it for it in rocketmq.read(target.topic)}
    assert (found["a"].tag, found["a"].keys, found["a"].message_group) == ("paid", {"a"}, "order-1")
    assert found["b"].message_group == "b"
    assert found["c"].message_group == found["d"].message_group


def test_a_message_that_the_broker_cannot_store_is_invalid_alone(run, rocketmq, notifier):
    target = RocketMQ(rocketmq.new_topic())
    batch = [
        delivery(target, key="a key, which a normal topic does without"),
        delivery(target, b"x" * 5 * 2**20),
        delivery(target, headers={"TAGS": "reserved"}),
        delivery(target, headers={"blank": ""}),
        delivery(target, headers={"__SHARDINGKEY": "reserved"}),
        delivery(target, headers={"INNER_NUM": "reserved"}),
    ]
    outcomes = run(notifier.send(batch, PATIENCE))
    assert [type(it) for it in outcomes] == [
        type(ACKNOWLEDGED),
        Invalid,
        Invalid,
        type(ACKNOWLEDGED),
        Invalid,
        Invalid,
    ]


def test_a_missing_topic_is_unavailable_and_named(run, notifier):
    outcome = run(send_one(notifier, delivery(RocketMQ("missing"))))
    assert isinstance(outcome, Unavailable)
    assert "TOPIC_NOT_FOUND" in outcome.reason


def test_the_client_leaves_logging_the_home_folder_and_the_network_alone(rocketmq, tmp_path):
    program = """if True:
        import asyncio, logging, sys

        def forbid(event, arguments):
            if event == "socket.connect":
                print("connected by itself")
                raise OSError

        sys.addaudithook(forbid)
        logging.basicConfig(filename=sys.argv[1], filemode="w", format="%(message)s")
        from outbox.domain.notify import RocketMQ
        from outbox.infrastructure.notifiers.rocketmq import RocketMQNotifier
        from tests.notifiers.support import delivery

        async def main():
            notifier = RocketMQNotifier(sys.argv[2], access_key="id", secret_key="secret")
            logging.warning(await notifier.send([delivery(RocketMQ(sys.argv[3]))], 30))
            await notifier.close()

        asyncio.run(main())
    """
    log = tmp_path / "application.log"
    command = [sys.executable, "-c", program, log, rocketmq.address, rocketmq.new_topic()]
    variables = {"HOME": str(tmp_path), "https_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": ""}
    assert subprocess.check_output(command, env=os.environ | variables) == b""
    assert log.read_text() == f"{[ACKNOWLEDGED]}\n"
    assert list(tmp_path.iterdir()) == [log]


@pytest.mark.parametrize(
    ("address", "keys"),
    [("host", {}), (f"http://u:{SECRET}@host:1", {}), ("host:99999", {}), ("host:1", {"secret_key": SECRET})],
)
def test_bad_settings_are_refused_without_their_secrets(address, keys):
    with pytest.raises(SettingsError) as caught:
        RocketMQNotifier(address, **keys)
    assert SECRET not in str(caught.value)
