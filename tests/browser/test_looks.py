"""Every page, in both themes and on a phone, while something is wrong on each."""

from functools import partial

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from pilothouse.testing import eventually
from tests.support import fast_clock
from tests.support.browser import follow
from tests.support.command import EXAMPLES, Server
from tests.support.pages import object_url
from tests.support.widgets import widget

pytestmark = pytest.mark.drill

LONG_NAME = "a-very-long-name-" + "x" * 200
TROUBLE = """
import logging
from pilothouse import Kind

Widget = Kind("example.com/v1", "Widget")

async def fail(request, client):
    logging.getLogger("trouble").warning("about to fail")
    raise RuntimeError("unbroken" * 60)

def setup(manager):
    manager.add_controller("failing", fail, kind=Widget)
    manager.add_controller("failing", fail, kind=Widget, workers=1)
    manager.add_controller("waiting", fail, kind=Kind("example.com/v1", "NotInstalled"))
"""
CODES = ("failing", "watch-failing")
ORPHANED_WEBHOOK = {
    "apiVersion": "admissionregistration.k8s.io/v1",
    "kind": "ValidatingWebhookConfiguration",
    "metadata": {"name": LONG_NAME},
    "webhooks": [
        {
            "name": "orphan.example.com",
            "clientConfig": {"service": {"namespace": "default", "name": "gone"}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
    ],
}


@pytest.fixture(scope="module")
def server(chromium, tmp_path_factory):
    home = tmp_path_factory.mktemp("looks")
    (home / "trouble.py").write_text(TROUBLE)
    example = EXAMPLES / "widget"
    arguments = (
        example / "main.py",
        "trouble.py",
        fast_clock.__file__,
        "--apply",
        example / "crd.yaml",
    )
    with Server(home, "run", *arguments, "--local-cluster").serving() as running:
        yield running


@pytest.fixture(scope="module")
def urls(server):
    server.apply(widget(LONG_NAME))
    server.apply(widget(LONG_NAME, size=99), check=False)
    run = eventually(lambda: server.results("reconciles/", outcome="error"))[0]
    serving, refused = (row for row in server.results("controllers/") if row["name"] == "failing")
    pause = {"controller": serving["id"], "namespace": "prod", "reason": "migration " * 20}
    assert server.request("POST", "pauses/", json=pause).ok
    server.apply(ORPHANED_WEBHOOK)
    eventually(lambda: "missing-service" in str(server.results("managers/")))
    found = [eventually(partial(server.results, "findings/", code=code))[0] for code in CODES]
    deploy = eventually(lambda: server.results("deploys/"))[0]
    return [
        *("/objects/", "/deploys/", f"/deploys/{deploy['id']}/", "/find/?q=nothing-of-this-name"),
        *("/findings/", *(f"/findings/{finding['id']}/" for finding in found)),
        *("/", "/controllers/", "/webhooks/", "/conflicts/", "/audit/", "/tokens/", "/login/"),
        *("/history/", "/history/admissions/", f"/history/{run['id']}/", object_url(LONG_NAME)),
        *(f"/controllers/{controller['id']}/" for controller in (serving, refused)),
    ]


def states(page, urls):
    """Visit each page, and open what only opens on demand."""
    for url in urls:
        page.goto(url)
        yield url
    follow(page.get_by_role("link", name="History"))
    page.get_by_role("combobox").click()
    expect(page.get_by_role("listbox")).to_be_visible()
    yield "suggestions"
    page.goto("/controllers/")
    page.get_by_label("Account: admin").click()
    yield "menu"
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Pause").first.click()
    expect(page.get_by_role("dialog")).to_be_visible()
    yield "pause dialog"
    page.goto(next(url for url in urls if url.startswith("/findings/") and url != "/findings/"))
    page.get_by_role("button", name="Acknowledge").first.click()
    expect(page.get_by_role("dialog")).to_be_visible()
    yield "acknowledge dialog"


@pytest.mark.parametrize(("theme", "width"), [("light", 1440), ("dark", 390)])
def test_axe_finds_nothing_serious(page, urls, theme, width):
    page.emulate_media(color_scheme=theme, reduced_motion="reduce")
    page.set_viewport_size({"width": width, "height": 900})
    found = [
        (state, violation["id"], node["html"][:120], node["failureSummary"])
        for state in states(page, urls)
        for violation in Axe().run(page).response["violations"]
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"][:3]
    ]
    assert found == []


def test_no_page_scrolls_sideways_on_a_phone(page, urls):
    page.set_viewport_size({"width": 390, "height": 844})
    widths = {
        state: page.evaluate("document.documentElement.scrollWidth") for state in states(page, urls)
    }
    assert {state: width for state, width in widths.items() if width > 390} == {}
