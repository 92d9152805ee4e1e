"""Outlives a server's owner for long enough to end its processes and remove its folder.

Run as `janitor.py OWNER_PID FOLDER`. Each line of input replaces the list of process groups to
end, written as PID:SIGNAL words. A full stop says that the owner has finished.
"""

import os
import select
import shutil
import signal
import sys
import time
from contextlib import suppress


def outlive(owner):
    """Returns the last line that the owner wrote before it finished or died."""
    written = b"\n"
    while not written.endswith(b"."):
        if select.select([0], [], [], 0.5)[0]:
            if not (chunk := os.read(0, 4096)):
                break
            written += chunk
        elif os.getppid() != owner:  # a fork of the owner may hold the pipe open
            break
    return written.decode().removesuffix(".").splitlines()[-1]


def end(group, first_signal):
    with suppress(ProcessLookupError):
        os.killpg(group, first_signal)
        for _ in range(60):
            time.sleep(0.05)
            os.killpg(group, 0)
        os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    for word in reversed(outlive(int(sys.argv[1])).split()):
        end(*map(int, word.split(":")))
    shutil.rmtree(sys.argv[2], ignore_errors=True)
