from time import monotonic, sleep


def eventually(condition, seconds=30):
    """Wait until `condition()` is true, and return it."""
    __tracebackhide__ = True
    began = monotonic()
    while not (result := condition()):
        waited = monotonic() - began
        assert waited < seconds, f"still {result!r} after {seconds} s"
        sleep(min(0.005 + waited / 20, 0.1))
    return result


def stays(condition, seconds=0.5):
    """For showing that something does not happen."""
    __tracebackhide__ = True
    deadline = monotonic() + seconds
    while monotonic() < deadline:
        assert condition()
        sleep(0.02)
