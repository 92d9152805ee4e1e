"""The case of docs/runbook.md, played through the command line."""

from collections import defaultdict
from pathlib import Path

import outbox
from tests import servers
from tests.support import App, eventually

KEYS = 40_000
FOLLOWED = 2000


def test_forty_thousand_messages_for_a_wrong_url_are_repaired_and_arrive_in_order(
    postgres_url, command, spawn_relay, monkeypatch
):
    monkeypatch.setenv("OUTBOX_DATABASE", postgres_url)
    command("migrate")
    app = App(postgres_url)
    with servers.Nginx() as right, servers.Nginx(status=404) as wrong:
        notify = outbox.Http(f"{wrong.url}v0/hooks")

        def message(key, turn):
            return outbox.TaskMessage(
                "invoice",
                notify,
                {},
                task_id=f"{key}-{turn}",
                ordering_key=f"key-{key}",
                max_attempts=1 + key % 2 * 19,
            )

        app.accept(*(message(key, 0) for key in range(KEYS)))
        app.accept(*(message(key, turn) for turn in (1, 2, 3) for key in range(FOLLOWED)))
        Path("outbox.toml").write_text('destinations."*".first_wait = "1h"')
        spawn_relay(postgres_url)
        eventually(
            lambda: (counts := app.counts()).get("dead") == KEYS // 2 and counts.get("held") == 3 * FOLLOWED,
            300,
        )

        (found,) = command("status", "--json")["destinations"]
        old = found["destination"]
        assert (found["state"], found["backlog"]) == ("failing", KEYS + 3 * FOLLOWED)
        assert "404" in found["last_error"]
        assert "Its key is held by '0-0', which is dead" in command("show", "0-2")
        assert "/v0/hooks" in command("show", "0-0", "--reveal")

        command("pause", old)
        assert "46,000 messages would be" in command(
            "retarget", "--destination", old, "--url", right.url, "--dry-run"
        )
        assert "46,000 messages retargeted" in command("retarget", "--destination", old, "--url", right.url)
        command("retry", "--destination", right.url)
        command("resume", old)
        eventually(lambda: app.counts() == {"delivered": KEYS + 3 * FOLLOWED}, 150)

        turns = defaultdict(list)
        for task_id in dict.fromkeys(right.received()):
            key, turn = map(int, task_id.split("-"))
            turns[key].append(turn)
    assert turns == {key: [0, 1, 2, 3] if key < FOLLOWED else [0] for key in range(KEYS)}
