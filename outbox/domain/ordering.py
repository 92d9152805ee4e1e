"""One destination's messages in a relay's memory, and the rules that keep each key in order.

A scan returns each house's pending rows from the front, leaves out those already here, and flags a row
whose key has an earlier retrying, dead or held one. What it cannot see is what happened here after it
began. So:

- Only the head of a key is sent. Its followers wait for its acknowledgement.
- A failure stops its key until a scan begins after the failure was committed.
- Dropping any other message voids the scan in progress, which left that message out.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

from outbox.domain.delivery import Delivery


class Backlog:
    def __init__(self) -> None:
        # By house, the positions that are queued, in flight, or waiting for their status to be written.
        self.known = defaultdict[int, set[int]](set)
        self.ready = deque[Delivery]()
        self._followers: dict[str, list[Delivery]] = {}
        self._stopped: set[str] = set()
        self._recorded: list[str] = []
        self._scan = 0

    def __len__(self) -> int:
        return sum(map(len, self.known.values()))

    def crowded_keys(self) -> list[str]:
        """The keys that have messages waiting here behind their head."""
        return [key for key, line in self._followers.items() if line]

    def begin_scan(self) -> int:
        """Call just before reading. The ticket is good until the next scan, or until messages are dropped."""
        self._stopped.difference_update(self._recorded)
        self._recorded.clear()
        self._scan += 1
        return self._scan

    def admit(self, ticket: int, messages: Iterable[Delivery]) -> bool:
        """Take in what a scan found, in order of position. False if the scan is void."""
        if ticket != self._scan:
            return False
        known, followers, ready = self.known, self._followers, self.ready
        for message in messages:
            key = message.ordering_key
            if key is None:
                ready.append(message)
            elif key in self._stopped:
                continue
            elif key in followers:
                followers[key].append(message)
            else:
                followers[key] = []
                ready.append(message)
            known[message.house_number].add(message.position)
        return True

    def take(self, count: int, size: int, *, runs: bool) -> list[Delivery]:
        """Up to `count` messages to send, or fewer once `size` bytes are to be loaded.

        With `runs`, a head brings its followers along.
        """
        batch: list[Delivery] = []
        ready, followers = self.ready, self._followers
        while ready and count > 0 and size > 0:
            batch.append(message := ready.popleft())
            count -= 1
            size -= message.unloaded_bytes
            if runs and (key := message.ordering_key) is not None:
                line = followers[key]
                while line and count > 0 and size > 0:
                    batch.append(message := line.pop(0))
                    count -= 1
                    size -= message.unloaded_bytes
        return batch

    def failed(self, message: Delivery) -> bool:
        """Stop the key of a message that will be retrying or dead.

        False if an earlier message of its run has done so. This one then simply stays pending.
        """
        key = message.ordering_key
        if key in self._stopped:
            self.forget([message])
            return False
        if key is not None:
            self._stopped.add(key)
            self.forget(self._followers.pop(key, ()))
        return True

    def failure_recorded(self, message: Delivery) -> None:
        self.forget([message])
        if message.ordering_key is not None:
            self._recorded.append(message.ordering_key)

    def put_back(self, messages: Sequence[Delivery]) -> None:
        """Leave taken messages pending, with their followers, for a later scan to find."""
        self._scan += 1
        self.forget(messages)
        for message in messages:
            if message.ordering_key is not None:
                self.forget(self._followers.pop(message.ordering_key, ()))

    def advance(self, batch: Iterable[Delivery]) -> None:
        """A send is over, and its failures have been dealt with: each key that is left moves up."""
        followers = self._followers
        if not followers:
            return
        for key in {message.ordering_key: None for message in batch}:
            if key in followers:
                if followers[key]:
                    self.ready.append(followers[key].pop(0))
                else:
                    del followers[key]

    def drop_queued(self, sparing: Sequence[Delivery] = ()) -> None:
        """Keep only what is in flight or waiting for its status to be written, and the ready ones spared."""
        spared = {message.position for message in sparing}
        queued = [message for message in self.ready if message.position not in spared]
        self.ready.clear()
        self.ready += sparing
        self.put_back(queued)
        for line in self._followers.values():
            self.forget(line)
            line.clear()

    def forget(self, messages: Iterable[Delivery]) -> None:
        known = self.known
        for message in messages:
            known[message.house_number].discard(message.position)
