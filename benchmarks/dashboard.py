"""The dashboard, open in a real browser, which shares the machine with everything else."""

import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.rig import Failure
from tests.dashboard.conftest import QUIET
from tests.servers.process import HOST, free_port, listens
from tests.servers.supply import program

OUTBOX = Path(sys.executable).with_name("outbox")
LINKS = "links => links.filter(a => a.origin == location.origin).map(a => a.href)"
# From asking for the page to the last answer that it asked for at once. Later polls are left out.
LOADED = """() => {
    const [page] = performance.getEntriesByType('navigation');
    const first = performance.getEntriesByType('resource').filter(r => r.startTime < page.loadEventEnd + 250);
    return Math.max(page.loadEventEnd, ...first.map(r => r.responseEnd));
}"""


@contextmanager
def opened(rig, place):
    port = free_port()
    command = OUTBOX, "dashboard", "--database", place.database, "--listen", f"{HOST}:{port}"
    with rig.spawn(*command) as server, sync_playwright() as playwright:
        while not listens(port):
            if server.poll() is not None:
                raise Failure("the dashboard did not start")
            time.sleep(0.05)
        with playwright.chromium.launch(
            executable_path=program("chromium", "chromium"), args=QUIET
        ) as browser:
            visit(page := browser.new_page(), f"http://{HOST}:{port}/")
            yield page


def visit(page, url):
    """Returns how many milliseconds the page took."""
    page.goto("about:blank")
    if not (response := page.goto(url)).ok:
        raise Failure(f"the dashboard answered {response.status}")
    page.wait_for_selector("main h1")  # drawn once its data has come
    page.wait_for_timeout(250)
    return page.evaluate(LOADED)


@contextmanager
def watching(rig, job, place):
    """If the job asks for it, keeps the front page open and gives the relay a port for its metrics."""
    if not job.watched:
        yield place
        return
    with opened(rig, place):
        yield replace(place, listen=f"{HOST}:{free_port()}")


def slowest_page(rig, place):
    """Of the front page and those that its navigation links to."""
    with opened(rig, place) as page:
        if not (links := page.eval_on_selector_all("nav a[href]", LINKS)):
            raise Failure("the dashboard has no links in a <nav>")
        return max(visit(page, url) for url in {page.url, *links})
