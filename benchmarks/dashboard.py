import sys
from contextlib import contextmanager
from pathlib import Path

OUTBOX = Path(sys.executable).with_name("outbox")


@contextmanager
def watching(rig, job, place):
    yield place
