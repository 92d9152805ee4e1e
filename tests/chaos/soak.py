"""Runs the same three relays through steady traffic and outages, and checks that nothing of theirs grows."""

import time
from argparse import ArgumentDefaultsHelpFormatter, ArgumentParser
from collections import defaultdict
from statistics import median

import psutil

from .business import Business
from .faults import Injector, outages, plan
from .report import Report
from .run import conclude
from .stage import DATABASES, Stage

SPACING = 10
RETENTION_SECONDS = 5
# A level may rise by a tenth, and by this much: pools and producers come and go with the outages.
SLACK = {"MiB": 5, "threads": 6, "descriptors": 16}


def levels(samples):
    """The medians of the second quarter, by when a process has warmed up, and of the last."""
    quarter = len(samples) // 4
    return median(samples[quarter : 2 * quarter]), median(samples[-quarter:])


def grows(samples, slack):
    early, late = levels(samples)
    return late > 1.1 * early + slack


def soak(database, minutes, rate, seed, logs):
    samples = defaultdict(list)
    with (
        Stage(database, rate, seed, logs, retention=f"{RETENTION_SECONDS}s") as stage,
        Injector(stage) as injector,
    ):
        for fault in plan(outages(stage), minutes * 60 // SPACING, seed):
            injector.inject(*fault)
            for _ in range(SPACING):
                time.sleep(1)
                injector.tend()
                samples["table", "rows"].append(stage.ask(Business.stored))
                for relay in stage.relays:
                    process = psutil.Process(relay.pid)
                    samples[relay.name, "MiB"].append(process.memory_info().rss / 2**20)
                    samples[relay.name, "threads"].append(process.num_threads())
                    samples[relay.name, "descriptors"].append(process.num_fds())
        while injector.tend():
            time.sleep(0.05)
        report = Report(*stage.finish(), injector.faults)

    print(report, f"\n\n{'':<22}{'second quarter':>16}{'last quarter':>14}{'peak':>10}")
    slack = SLACK | {"rows": rate * 15}  # the backlog of one long outage
    growing = [name for name, series in samples.items() if grows(series, slack[name[1]])]
    for name, series in samples.items():
        early, late = levels(series)
        verdict = "GROWS" if name in growing else "flat"
        print(f"{' '.join(name):<22}{early:>16,.0f}{late:>14,.0f}{max(series):>10,.0f}  {verdict}")
    return not (report.violations or growing)


if __name__ == "__main__":
    parser = ArgumentParser(
        "python -m tests.chaos.soak", description=__doc__, formatter_class=ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--database", choices=DATABASES, default="postgresql", help="which to start")
    parser.add_argument("--minutes", type=int, default=60, help="of traffic")
    parser.add_argument("--rate", type=int, default=300, help="messages a second")
    parser.add_argument("--seed", type=int, default=1, help="of the faults and the traffic")
    arguments = parser.parse_args()
    if min(arguments.minutes, arguments.rate) < 1:
        parser.error("--minutes and --rate must be above zero")
    conclude(lambda logs: soak(**vars(arguments), logs=logs))
