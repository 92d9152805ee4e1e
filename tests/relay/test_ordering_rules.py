"""The ordering rules against a model of the table, with every step of a relay interleaved at random."""

from collections import Counter
from random import Random

import pytest

from outbox import Kafka
from outbox.domain.delivery import Delivery
from outbox.domain.ordering import Backlog

KEYS = ["a", "a", "b", "c", None]
BLOCKING = {"retrying", "dead", "held"}


class World:
    """Each of the relay's activities is a generator, which yields wherever the real one awaits."""

    def __init__(self, seed, runs, crashes):
        self.random, self.runs, self.crashes = Random(seed), runs, crashes
        self.keys, self.status, self.arrived = [], [], Counter()
        self.healthy = False
        self.start()

    def start(self):
        self.backlog, self.activities, self.scanning = Backlog(), [], False

    def earlier(self, position):
        key = self.keys[position]
        return [it for it in range(position) if key is not None and self.keys[it] == key]

    def blocked(self, position):
        return any(self.status[it] in BLOCKING for it in self.earlier(position))

    def having(self, *statuses):
        return [position for position, status in enumerate(self.status) if status in statuses]

    def move(self, positions, before, after):
        for position in positions:
            if self.status[position] == before:
                self.status[position] = after

    def scan(self):
        self.scanning = True
        ticket, known = self.backlog.begin_scan(), set(self.backlog.known[0])
        skip = self.backlog.crowded_keys() if self.random.random() < 0.2 else []
        yield
        rows = [it for it in self.having("pending") if it not in known and self.keys[it] not in skip]
        rows = rows[: self.random.randint(1, 6)]
        blocked = list(filter(self.blocked, rows))
        yield
        self.move(blocked, "pending", "held")
        yield
        found = [
            Delivery(it, 0, "", str(it), "", Kafka("t"), self.keys[it], None, b"", 0, 0, None, 0, 0)
            for it in rows
            if it not in blocked
        ]
        self.backlog.admit(ticket, found)
        self.scanning = False

    def send(self):
        batch = self.backlog.take(self.random.randint(1, 4), 1, runs=self.runs)
        yield
        outcomes, broken = [], {}
        for message in batch:
            fates = ["sent"] if self.healthy else ["sent"] * 4 + ["retrying", "dead", "unsent"]
            outcome = broken.get(message.ordering_key) or self.random.choice(fates)
            if outcome == "sent":
                self.arrive(message.position)
            elif message.ordering_key is not None:
                broken[message.ordering_key] = outcome
            outcomes.append((message, outcome))
        yield
        for message, outcome in outcomes:
            if outcome == "sent":
                self.activities.append(self.acknowledge(message))
            elif outcome != "unsent" and self.backlog.failed(message):
                self.activities.append(self.record(message, outcome))
        if unsent := [message for message, outcome in outcomes if outcome == "unsent"]:
            self.backlog.put_back(unsent)
        self.backlog.advance(batch)

    def arrive(self, position):
        for earlier in self.earlier(position):
            assert self.arrived[earlier] or self.status[earlier] == "cancelled", "it passed an earlier one"
        self.arrived[position] += 1

    def acknowledge(self, message):
        self.move([message.position], "pending", "delivered")
        yield
        self.backlog.forget([message])

    def record(self, message, status):
        self.move([message.position], "pending", status)
        yield
        self.backlog.failure_recorded(message)

    def unhold(self):
        key = self.random.choice(KEYS)
        self.move([it for it in self.having("held") if self.keys[it] == key], "held", "pending")

    def revive(self):
        if failed := self.having("retrying", "dead"):
            self.status[self.random.choice(failed)] = self.random.choice(["pending"] * 4 + ["cancelled"])

    def begin(self, activity):
        self.activities.append(activity)
        next(activity)

    def step(self):
        roll = self.random.random()
        if roll < 0.55 and self.activities:
            if next(activity := self.random.choice(self.activities), "over") == "over":
                self.activities.remove(activity)
        elif roll < 0.68 and not self.scanning:
            self.begin(self.scan())
        elif roll < 0.80:
            self.begin(self.send())
        elif roll < 0.85:
            self.revive()
        elif roll < 0.90:
            self.unhold()
        elif self.healthy:
            pass
        elif roll < 0.98:
            self.keys.append(self.random.choice(KEYS))
            self.status.append("pending")
        elif roll < 0.995 or not self.crashes:
            self.backlog.drop_queued()
        else:
            self.start()


@pytest.mark.parametrize("crashes", [False, True], ids=["steady", "crashing"])
@pytest.mark.parametrize("runs", [False, True], ids=["heads", "runs"])
def test_first_arrivals_are_in_order_and_only_a_crash_repeats_one(runs, crashes):
    for seed in range(200):
        print("seed", seed)
        world = World(seed, runs, crashes)
        for _ in range(500):
            world.step()
        world.healthy = True
        for _ in range(20_000):
            if not (world.backlog or world.having("pending", *BLOCKING)):
                break
            world.step()
        assert set(world.status) <= {"delivered", "cancelled"}
        assert not world.backlog
        assert all(world.arrived[position] for position in world.having("delivered"))
        assert crashes or max(world.arrived.values()) == 1
