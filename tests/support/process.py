import os
import subprocess
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile

OUTBOX = sys.executable, "-m", "outbox"


def environment(extra=None):
    return {name: value for name, value in os.environ.items() if not name.startswith("OUTBOX_")} | (
        extra or {}
    )


def run_outbox(*arguments, env=None, **options):
    """Run one command to its end."""
    return subprocess.run(
        [*OUTBOX, *map(str, arguments)],
        env=environment(env),
        capture_output=True,
        text=True,
        timeout=90,
        **options,
    )


class RelayProcess(subprocess.Popen):
    """`outbox relay` as a child process, which is killed when its `with` block ends."""

    def __init__(self, url, *arguments, env=None, command=OUTBOX, **options):
        self._log = NamedTemporaryFile(prefix="relay-", suffix=".log")  # noqa: SIM115
        super().__init__(
            [*command, "relay", "--database", url, *map(str, arguments)],
            env=environment(env),
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            **options,
        )

    def __exit__(self, *_):
        self.kill()
        self.wait()
        print(self.log)
        self._log.close()

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def houses(self, app):
        """Those that the table names it as the owner of."""
        return {house for house, owner in app.owners().items() if owner.split("-")[-2] == str(self.pid)}
