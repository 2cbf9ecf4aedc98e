"""Pages keep themselves current without disturbing whoever is using them."""

import re

import pytest
from playwright.sync_api import expect

from pilothouse.testing import eventually
from tests.support.browser import follow
from tests.support.widgets import widget

# Counts the page's own requests, and lets a test hide the tab, which headless Chromium never does.
INSTRUMENTS = """
    window.polls = 0;
    window.answers = 0;
    addEventListener("htmx:beforeSend", () => polls++);
    addEventListener("htmx:afterRequest", () => answers++);
    window.setHidden = (value) => {
        Object.defineProperty(document, "hidden", { value, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    };
"""


def run_of(page, name):
    return page.get_by_role("link", name=f"default/{name}", exact=True, include_hidden=True).first


def test_a_new_reconcile_appears_with_its_cause_and_its_writes(page, server):
    server.apply(widget("arrival", size=1))
    page.goto("/history/?q=name:arrival")
    expect(run_of(page, "arrival")).to_be_visible()
    server.apply(widget("arrival", size=2))
    row = page.locator("#results li").filter(has_text=re.compile("spec.size.* by kubectl"))
    expect(row.first).to_contain_text("wrote ConfigMap")


def test_typing_and_its_caret_survive_an_update(page, server):
    page.goto("/history/")
    box = page.get_by_role("combobox")
    box.press_sequentially("half typed")
    box.press("Home")
    server.apply(widget("while-typing"))
    expect(run_of(page, "while-typing")).to_be_attached()
    page.keyboard.type("still ")
    expect(box).to_have_value("still half typed")


def test_focus_selection_and_the_readers_place_survive_rows_arriving_above(page, server):
    page.set_viewport_size({"width": 1100, "height": 300})
    for number in range(4):
        server.apply(widget(f"earlier-{number}"))
    page.goto("/history/")
    expect(run_of(page, "earlier-3")).to_be_attached()
    link = page.locator("#results .row-link").filter(has_text="earlier-0").last.element_handle()
    link.evaluate("""link => {
        link.focus();
        link.scrollIntoView({ block: "center" });
        getSelection().selectAllChildren(link.closest("li"));
    }""")
    selected, top = page.evaluate("getSelection().toString()"), link.bounding_box()["y"]
    assert " ago" in selected or "now" in selected  # text that each update would rewrite

    server.apply(widget("later"))
    expect(run_of(page, "later")).to_be_attached()
    assert link.evaluate("link => link === document.activeElement")
    assert page.evaluate("getSelection().toString()") == selected
    assert abs(link.bounding_box()["y"] - top) <= 2


def test_an_open_menu_and_a_half_filled_dialog_survive_an_update(page, server):
    page.goto("/controllers/")
    follow(page.get_by_role("link", name="widget", exact=True))
    page.get_by_label("Account: admin").click()
    server.apply(widget("behind-menu"))
    expect(run_of(page, "behind-menu")).to_be_attached()
    expect(page.get_by_role("link", name="API tokens")).to_be_visible()

    page.keyboard.press("Escape")
    page.get_by_role("button", name="Pause").click()
    page.get_by_label("Reason").press_sequentially("half a thought")
    server.apply(widget("behind-dialog"))
    expect(run_of(page, "behind-dialog")).to_be_attached()
    expect(page.get_by_label("Reason")).to_be_focused()
    expect(page.get_by_label("Reason")).to_have_value("half a thought")


def test_a_list_holds_still_under_a_moving_pointer(page, server):
    server.apply(widget("aimed-at"))
    page.add_init_script(INSTRUMENTS)
    page.goto("/history/")
    expect(run_of(page, "aimed-at")).to_be_visible()
    page.clock.set_fixed_time(1_000_000)  # so that the pointer has always just moved
    page.locator("#results li").first.hover()
    server.apply(widget("held-back"))
    eventually(lambda: server.results("reconciles/", name="held-back"))
    page.wait_for_function("seen => answers > seen + 1", arg=page.evaluate("answers"))
    expect(run_of(page, "held-back")).to_have_count(0)

    page.clock.set_fixed_time(1_000_001)
    expect(run_of(page, "held-back")).to_be_visible()


def test_a_hidden_or_frozen_tab_asks_for_nothing_and_catches_up_at_once(page):
    page.clock.install()
    page.add_init_script(INSTRUMENTS)
    page.goto("/audit/")
    toggle = page.locator("#live-toggle").click
    hide, show = (
        lambda: page.evaluate("setHidden(true)"),
        lambda: page.evaluate("setHidden(false)"),
    )
    for stop, start in ((hide, show), (toggle, toggle)):
        page.wait_for_function("() => answers > 0")
        stop()
        page.wait_for_function("() => polls === answers")
        before = page.evaluate("polls")
        page.clock.run_for(60_000)
        assert page.evaluate("polls") == before
        start()
        assert page.evaluate("polls") > before


def test_an_unreachable_server_is_named_and_the_page_recovers(page, console):
    page.goto("/")
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("Server unreachable")
    expect(page.locator("#live-toggle")).to_have_text("Not live")
    expect(page.get_by_role("main")).to_have_css("filter", "grayscale(1)")

    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.locator("#live-toggle")).to_have_text("Live")
    console.clear()  # of the failed requests


@pytest.mark.drill
def test_a_stopped_worker_reads_as_collection_behind(page, server):
    page.goto("/controllers/")
    state = page.locator("tbody .badge")
    expect(state).to_have_text("running")
    with server.worker_stopped():
        expect(page.locator("#freshness")).to_contain_text("History is late")
        expect(state).to_have_text("unknown")
        expect(page.locator("#live-toggle")).to_have_text("Live")
    expect(state).to_have_text("running")
    expect(page.locator("#freshness")).to_have_count(0)


def test_clicking_not_live_does_not_hide_the_outage(page, console):
    page.goto("/")
    page.context.set_offline(True)
    page.get_by_role("button", name="Not live").click()
    expect(page.locator("#connection-lost")).to_be_visible()
    expect(page.locator("#live-toggle")).to_have_text("Not live")
    page.context.set_offline(False)
    page.get_by_role("button", name="Live", exact=True).click()
    expect(page.get_by_role("main")).to_have_css("filter", "grayscale(1)")
    console.clear()  # of the failed requests


def test_a_tap_on_a_time_shows_it_exactly_and_that_finds_the_run(page, server):
    server.apply(widget("timed"))
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto("/history/?q=name:timed")
    page.locator("#results li time").first.click()
    exact = page.locator("#exact-time")
    expect(exact).to_be_in_viewport(ratio=1)
    exact.click()
    page.get_by_role("combobox").fill(page.evaluate("getSelection().toString()"))
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("UTC"))
    expect(run_of(page, "timed")).to_be_visible()
