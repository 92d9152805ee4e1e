"""Reads a topic with RocketMQ's own client: `rocketmq_reader.py ADDRESS GROUP TOPIC COUNT OUTPUT`.

This is a program of its own because importing the client writes under HOME and reconfigures logging.
"""

import os
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

FIELDS = ["topic", "body", "tag", "keys", "properties", "message_group", "message_id"]


def read(address, group, topic, count):
    from rocketmq import ClientConfiguration, Credentials, FilterExpression, SimpleConsumer
    from rocketmq.v5.util import Misc

    # The client would find its own address by connecting a socket to a public one.
    Misc.get_local_ip = staticmethod(lambda: "127.0.0.1")
    configuration = ClientConfiguration(address, Credentials(), request_timeout=30)
    consumer = SimpleConsumer(configuration, group, {topic: FilterExpression()}, await_duration=1)
    consumer.startup()
    consumer._init_settings_event.wait(30)  # the proxy fails a receive that overtakes the handshake
    messages = []
    while len(messages) < count:
        for message in consumer.receive(32, 600):
            consumer.ack(message)
            messages.append(SimpleNamespace({name: getattr(message, name) for name in FIELDS}))
    return messages


if __name__ == "__main__":
    address, group, topic, count, output = sys.argv[1:]
    Path(output).write_bytes(pickle.dumps(read(address, group, topic, int(count))))
    os._exit(0)  # the client's threads are slow to end
