"""Getting to a record: by search, by links and by keyboard."""

import re
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from pilothouse.testing import eventually
from tests.support.browser import follow
from tests.support.widgets import widget


def search_in(page):
    return parse_qs(urlsplit(page.url).query).get("q", [""])[0].strip()


def test_a_search_is_built_from_suggestions_and_lives_in_the_url(page, server):
    for name in ("needle", "haystack"):
        server.apply(widget(name))
        eventually(lambda name=name: server.results("reconciles/", name=name))
    page.goto("/history/")
    page.keyboard.press("s")
    page.keyboard.insert_text("resu")  # at once, or the answer to "res" could pass for this one's
    expect(page.get_by_role("option")).to_have_text([re.compile("result:")])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    page.get_by_role("option", name="success").click()
    page.keyboard.type("name:nee")
    page.get_by_role("option", name="needle").click()
    with page.expect_navigation():
        page.keyboard.press("Enter")

    assert search_in(page) == "result:success name:needle"
    expect(page.locator("#results")).to_contain_text("default/needle")
    expect(page.locator("#results")).not_to_contain_text("haystack")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert "needle" in download.value.path().read_text()

    follow(page.get_by_label("Filters").get_by_role("link", name="success"))
    assert search_in(page) == "name:needle"
    page.go_back()
    expect(page.get_by_role("combobox")).to_have_value(re.compile("result:success"))
    expect(page.get_by_role("banner")).to_be_visible()


def test_a_mistaken_search_is_named_and_left_to_be_mended(page, console):
    page.goto("/history/")
    page.get_by_role("combobox").fill("controler:widget")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean controller?")
    expect(page.get_by_role("combobox")).to_have_value("controler:widget")
    console.clear()  # of the 400


def test_links_lead_from_the_overview_to_one_run_and_on_to_its_object(page, server):
    server.apply(widget("drilled"))
    assert server.apply(widget("drilled", size=99), check=False).returncode != 0
    page.goto("/")
    follow(page.get_by_role("link", name="Controllers"))
    follow(page.get_by_text("example.com/v1"))  # anywhere in the row
    expect(page.locator("#wiring")).to_contain_text("ConfigMap")
    expect(page.locator("#registration")).to_contain_text(re.compile(r"widget\.py:\d+"))

    first_run = page.locator("#recent li").filter(has_text="drilled").filter(has_text="wrote")
    follow(first_run.last.get_by_role("link", name="default/drilled"))
    expect(page.get_by_role("main")).to_contain_text(
        re.compile(r"apply\s+ConfigMap default/drilled")
    )

    follow(page.get_by_role("link", name="Object timeline"))
    expect(page.locator("#timeline")).to_contain_text("patched")
    expect(page.locator("#timeline")).to_contain_text("denied")
    page.get_by_role("button", name="Reconcile now").click()
    expect(page.locator("#timeline")).to_contain_text("admin asked to reconcile")
    expect(page.locator("#timeline")).to_contain_text("asked for")


def test_the_keyboard_reaches_pages_rows_and_help(page):
    page.goto("/audit/")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Keyboard shortcuts")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()

    with page.expect_navigation():
        page.keyboard.type("gc")
    page.keyboard.press("j")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page).to_have_title("widget · Pilothouse")

    with page.expect_navigation():
        page.keyboard.press("s")
    expect(page.get_by_role("combobox")).to_be_focused()
    page.keyboard.type("gc?/")
    expect(page.get_by_role("combobox")).to_have_value("gc?/")
