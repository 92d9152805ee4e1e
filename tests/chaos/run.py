"""One run: traffic and faults together, then the check."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.servers.process import PATIENCE

from .business import Business
from .faults import Injector, crashes, outages, plan
from .report import Report
from .stage import Stage

SPACING = 1.6


def run(database, messages, faults, seed, logs, *, spacing=SPACING, **options):
    """Faults are spread by the count of messages written, so a slow machine meets them in traffic too."""
    rate = messages / ((faults + 1) * spacing)
    with Stage(database, rate, seed, logs, **options) as stage, Injector(stage) as injector:

        def write_until(count):
            deadline = time.monotonic() + 2 * PATIENCE + spacing
            while (written := stage.ask(Business.written)) < count:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"the writers have stalled: see their logs in {logs}")
                injector.tend()
                time.sleep(0.05)
            return written

        written = 0
        for number, (kind, target, seconds) in enumerate(
            plan(outages(stage) + crashes(stage), faults, seed), 1
        ):
            written = write_until(written + messages / (faults + 1))
            injector.inject(kind, target, seconds)
            if kind.name.startswith("crash"):
                # Or a slow restart would keep the traffic away from the faults that follow.
                while injector.tend():
                    time.sleep(0.05)
                written = write_until(0)
            if number % 20 == 0:
                print(f"fault {number} of {faults}", file=sys.stderr, flush=True)
        write_until(messages)
        while injector.tend():
            time.sleep(0.05)
        return Report(*stage.finish(), injector.faults)


def conclude(attempt):
    """Calls `attempt` with a folder for logs, which is removed only if it returns that all was well."""
    logs, began = Path(tempfile.mkdtemp(prefix="outbox-chaos-")), time.monotonic()
    passed = False
    try:
        passed = attempt(logs)
    finally:
        verdict = "passed" if passed else f"FAILED, with logs in {logs},"
        print(f"\n{verdict} after {time.monotonic() - began:.0f} s")
    if not passed:
        sys.exit(1)
    shutil.rmtree(logs)
