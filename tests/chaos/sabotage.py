"""The `outbox` command with a relay broken on purpose: `python -m tests.chaos.sabotage HOW relay ...`."""

import runpy
import sys

from outbox.application.relay.lane import Lane
from outbox.domain.ordering import Backlog


def mark_before_send():
    send = Lane._send

    async def mark_and_send(lane, batch):
        # A step marked this way would never release its children, and the run would wait for them.
        if plain := [message for message in batch if not message.role]:
            await lane._shared.store.acknowledge(plain, delete=False)
        await send(lane, batch)

    Lane._send = mark_and_send


def ignore_keys():
    admit = Backlog.admit

    def admit_without_keys(backlog, ticket, messages):
        for message in messages:
            message.ordering_key = None
        return admit(backlog, ticket, messages)

    Backlog.admit = admit_without_keys


if __name__ == "__main__":
    {"mark-before-send": mark_before_send, "ignore-keys": ignore_keys}[sys.argv.pop(1)]()
    runpy.run_module("outbox", run_name="__main__")
