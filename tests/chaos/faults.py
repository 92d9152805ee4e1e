"""What can go wrong, and a seeded choice of it. Faults overlap unless they have the same target."""

import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from random import Random
from typing import NamedTuple

from .business import Business

# A lease lasts 10 s, and so does a send's patience.
SHORT, LONG = (0.2, 2.0), (11.0, 13.0)


class Kind(NamedTuple):
    name: str
    weight: int
    # For each target, what makes the context in which the fault lasts.
    targets: dict[str, Callable]
    seconds: tuple[float, float] = SHORT


class Fault(NamedTuple):
    kind: str
    target: str
    began: float
    healed: float


@contextmanager
def between(*steps):
    """Every step but the last makes the fault, and the last mends it."""
    for step in steps[:-1]:
        step()
    yield
    steps[-1]()


def killed(program):
    return between(program.start, program.kill, program.start)


def terminated(relay):
    return between(relay.start, relay.stop, relay.start)


def stopped(relay):
    return between(relay.start, relay.pause, relay.resume)


def cut(proxy):
    return between(proxy.stop, proxy.start)


def frozen(proxy):
    return between(proxy.freeze, proxy.thaw)


def swallowed(proxy):
    """What was sent meanwhile, acknowledgements included, never arrives."""
    return between(proxy.freeze, lambda: (proxy.cut(), proxy.thaw()))


@contextmanager
def overloaded(consumer):
    consumer.overloaded = True
    yield
    consumer.overloaded = False


@contextmanager
def locked(url):
    with Business(url) as business:
        business.lock_accounts()
        yield


def _on(fault, targets):
    return {name: partial(fault, target) for name, target in targets.items()}


def outages(stage):
    """The faults that leave every process running."""
    proxies = {name: consumer.proxy for name, consumer in stage.consumers.items()}
    databases = {f"{name}'s database": proxy for name, proxy in stage.database_proxies.items()}
    kinds = [Kind("overload http", 3, _on(overloaded, {"http": stage.consumers["http"]}))]
    for what, targets in ("destination", proxies), ("database", databases):
        kinds += [
            Kind(f"cut {what}", 8, _on(cut, targets)),
            Kind(f"freeze {what}", 4, _on(frozen, targets)),
            Kind(f"freeze {what}, then cut", 8, _on(swallowed, targets)),
            Kind(f"freeze {what} for long", 2, _on(frozen, targets), LONG),
        ]
    if not stage.server:
        kinds.append(Kind("lock database", 8, _on(locked, {"database": stage.url})))
    return [kind for kind in kinds if kind.targets]


def crashes(stage):
    relays, writers = ({it.name: it for it in programs} for programs in (stage.relays, stage.writers))
    servers = {"database": stage.server} | {name: it.server for name, it in stage.consumers.items()}
    return [
        Kind("kill relay", 10, _on(killed, relays)),
        Kind("terminate relay", 10, _on(terminated, relays)),
        Kind("stop relay", 8, _on(stopped, relays)),
        Kind("stop relay past its lease", 4, _on(stopped, relays), LONG),
        Kind("kill writer", 4, _on(killed, writers)),
        *(Kind(f"crash {name}", 2, _on(killed, {name: it})) for name, it in servers.items() if it),
    ]


def plan(kinds, count, seed):
    """Every kind comes once before any comes twice, so that a short run is varied too."""
    random = Random(seed)
    chosen = random.sample(kinds, min(count, len(kinds)))
    chosen += random.choices(kinds, [kind.weight for kind in kinds], k=count - len(chosen))
    return [(kind, random.choice(list(kind.targets)), random.uniform(*kind.seconds)) for kind in chosen]


class Injector:
    """Each target has a thread, on which its faults take turns."""

    def __init__(self, stage):
        self.faults = []
        self._stage = stage
        self._threads = defaultdict(partial(ThreadPoolExecutor, 1))
        self._under_way = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for thread in self._threads.values():
            thread.shutdown(cancel_futures=True)
        lines = [f"{_clock(it.began)} to {_clock(it.healed)} {it.kind}: {it.target}\n" for it in self.faults]
        (self._stage.logs / "faults.log").write_text("".join(sorted(lines)))

    def inject(self, kind, target, seconds):
        self._under_way[self._threads[target].submit(self._suffer, kind, target, seconds)] = target

    def tend(self):
        """Restarts what has exited, as a service manager would. True while a fault is under way."""
        for done in [future for future in self._under_way if future.done()]:
            del self._under_way[done]
            done.result()
        for program in self._stage.relays + self._stage.writers:
            if program.name not in self._under_way.values():
                program.start()
        return bool(self._under_way)

    def _suffer(self, kind, target, seconds):
        began = time.time()
        with kind.targets[target]():
            time.sleep(seconds)
        self.faults.append(Fault(kind.name, target, began, time.time()))


def _clock(instant):
    return f"{time.strftime('%T', time.localtime(instant))}.{int(instant % 1 * 1000):03}"
