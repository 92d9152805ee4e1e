import threading
from contextlib import ExitStack, contextmanager

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from outbox.dashboard import create_app
from outbox.interfaces.listening import bind
from tests import servers
from tests.servers.process import HOST
from tests.servers.supply import program

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
expect.set_options(timeout=30_000)


@contextmanager
def served(application):
    server = uvicorn.Server(uvicorn.Config(application, log_config=None, proxy_headers=False, ws="none"))
    with bind(HOST, 0) as socket:
        thread = threading.Thread(target=server.run, args=([socket],), daemon=True)
        thread.start()
        try:
            yield f"http://{HOST}:{socket.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serve():
    """Serves an ASGI application until the test ends, and returns its origin."""
    with ExitStack() as stack:
        yield lambda application: stack.enter_context(served(application))


@pytest.fixture
def dashboard(url, serve):
    return serve(create_app(url))


# Not for the session: Playwright keeps an event loop running on the main thread.
@pytest.fixture(scope="module")
def browser():
    try:
        chromium = program("chromium", "chromium")
    except servers.Unavailable as reason:
        pytest.skip(str(reason))
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=QUIET) as it,
    ):
        yield it


@pytest.fixture
def page(browser):
    """Fails its test on a script's error, or on anything that the content security policy blocks."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda it: "Content Security Policy" in it.text and faults.append(it.text))
        yield page
    assert not faults
