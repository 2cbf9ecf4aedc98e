"""Real Chromium against a real `pilothouse run`."""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from pilothouse.testing import eventually
from tests.support.widgets import run_widget_operator

expect.set_options(timeout=30_000)

# htmx logs these when typing replaces a request for suggestions that is still under way.
# A request that fails is also logged as a sendError, a responseError or a timeout.
SUPERSEDED = ("htmx:afterRequest", "htmx:sendAbort")
# Newer versions of Chromium refuse `unload` listeners. This makes older ones do the same.
NO_UNLOAD = "--enable-features=DeprecateUnload"


@pytest.fixture(scope="session")
def chromium():
    """The Chromium on PATH, or else Playwright's own, which is downloaded if need be.

    The headless shell comes first, because it opens a page with a third of the CPU time.
    """
    for name in ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"):
        if found := shutil.which(name):
            return found
    with sync_playwright() as playwright:
        own = Path(playwright.chromium.executable_path)
    try:
        if not own.exists():
            install = [sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"]
            subprocess.run(install, capture_output=True, check=True, timeout=120)
        subprocess.run([own, "--version"], capture_output=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        pytest.skip("No Chromium on PATH, and Playwright's could not be installed or started.")
    return own


# Not for the session: Playwright keeps an event loop running, which breaks `asyncio.run`.
@pytest.fixture(scope="module")
def browser(chromium):
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=[NO_UNLOAD]) as it,
    ):
        yield it


@pytest.fixture(scope="package")
def server(chromium, tmp_path_factory):
    with run_widget_operator(tmp_path_factory.mktemp("browser")) as running:
        eventually(lambda: running.results("controllers/"))
        yield running


@cache
def admin_cookies(server):
    with server.browser() as session:
        return [{"name": c.name, "value": c.value, "url": server.url} for c in session.cookies]


def pause_ids(server):
    return {pause["id"] for pause in server.results("pauses/")}


def is_complaint(message):
    """Django 5.2's admin adds an `unload` listener. That one refusal is not our pages' fault."""
    is_from_django = "/static/admin/js/" in message.location["url"]
    if is_from_django and "unload is not allowed" in message.text:
        return False
    return message.type in ("warning", "error") and not message.text.startswith(SUPERSEDED)


@pytest.fixture
def console():
    """What the page complained of. A test that expects complaints clears it."""
    complaints = []
    yield complaints
    assert complaints == []


@pytest.fixture
def anonymous(browser, server, console):
    def note(message):
        if is_complaint(message):
            console.append(f"{page.url}: {message.text}")

    with browser.new_context(base_url=server.url) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: console.append(str(error)))
        page.on("console", note)
        yield page


@pytest.fixture
def page(anonymous, server):
    anonymous.context.add_cookies(admin_cookies(server))
    earlier = pause_ids(server)
    yield anonymous
    # The tests share the server, so a pause left by one that failed would fail the next ones too.
    for pause_id in pause_ids(server) - earlier:
        server.request("DELETE", f"pauses/{pause_id}/")
