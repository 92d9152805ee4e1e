"""Gets the servers' programs: Debian packages, and jars from Maven."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

NEED = Path(__file__).parents[2] / "scripts" / "need"
POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>outbox</groupId><artifactId>server</artifactId><version>0</version>
  <dependencies>{}</dependencies>
</project>"""
DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"


class Unavailable(Exception):
    """A server cannot be had on this machine. The message says which, and why."""


def need(*packages):
    with _locked("debian"):
        _obtain(" and ".join(packages), [NEED, *packages])


def chosen(name):
    """A program from the folder in TESTS_SERVERS, which then stands in for Debian's."""
    if folder := os.environ.get("TESTS_SERVERS"):
        return (found := shutil.which(name, path=folder)) and Path(found).absolute()
    return None


def program(name, package):
    """The path of a program, installing its Debian package if it is missing."""
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    if not shutil.which(name, path=path):
        need(package)
    if found := shutil.which(name, path=path):
        return found
    raise Unavailable(f"{name} is unavailable: the package {package} did not provide it")


def java(name, artifacts):
    """The command that starts a small, quick JVM with these Maven artifacts on its class path."""
    return [
        program("java", "default-jdk-headless"),
        *("-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xms64m", "-Djava.io.tmpdir=."),
        "-Djava.net.preferIPv4Stack=true",
        *("-cp", _jars(name, artifacts) / "*"),
    ]


def _jars(name, artifacts):
    with _locked(name) as cache:
        if not (cache / name).exists():
            maven = program("mvn", "maven")
            # Renamed only when whole, so an interrupted download is never taken for a server.
            with tempfile.TemporaryDirectory(dir=cache) as work:
                pom = Path(work, "pom.xml")
                pom.write_text(POM.format("".join(DEPENDENCY.format(*a.split(":")) for a in artifacts)))
                _obtain(name, [maven, "-B", "-q", "-f", pom, "dependency:copy-dependencies"])
                Path(work, "target", "dependency").rename(cache / name)
        return cache / name


def _obtain(what, command):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        raise Unavailable(f"{what} is unavailable: {(done.stdout + done.stderr).strip()[-1500:]}")


@contextmanager
def _locked(name):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "outbox-servers"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        lock = (cache / f"{name}.lock").open("w")
    except OSError as error:
        raise Unavailable(
            f"{name} is unavailable: {error}. Set XDG_CACHE_HOME to a writable folder"
        ) from error
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield cache
