"""The time picker and the Copy button, while the page refreshes itself."""

import pytest
from playwright.sync_api import expect

from pilothouse.testing import eventually
from tests.support.widgets import widget


def refresh(page):
    """Refresh the page now, as it does each second, and wait until that has been applied."""
    page.evaluate("""() => new Promise((resolve) => {
        const region = document.getElementById("page");
        region.addEventListener("htmx:afterSettle", resolve, { once: true });
        htmx.trigger(region, "refresh");
    })""")


def test_a_range_is_picked_with_the_keyboard_on_a_phone_across_a_refresh(page):
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto("/history/?q=since:1h+boom")
    picker, start = page.locator("#time-picker summary"), page.get_by_label("From (UTC)")
    picker.press("Enter")
    start.press("Escape")
    expect(start).to_be_hidden()
    expect(picker).to_be_focused()

    picker.press("Enter")
    start.fill("2020-01-31T08:00")
    refresh(page)
    expect(start).to_be_focused()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    start.press("Enter")
    expect(page.get_by_role("combobox")).to_have_value("since:2020-01-31T08:00Z boom")
    expect(picker).to_contain_text("Since 2020-01-31 08:00 UTC")


@pytest.mark.parametrize("is_secure", [True, False])
def test_a_run_is_copied_as_markdown(page, server, is_secure):
    if not is_secure:  # A page on plain HTTP, other than on localhost, has no such API.
        page.add_init_script("delete Navigator.prototype.clipboard")
    name = f"copied-{int(is_secure)}"
    server.apply(widget(name, size=1))
    run = eventually(lambda: server.results("reconciles/", name=name))[0]
    page.goto(f"/history/{run['id']}/")
    page.clock.install()
    page.clock.pause_at("2100-01-01")  # The button then says "Copied" until the test has looked.
    button = page.locator("[data-copy]")
    button.press("Enter")
    expect(button).to_contain_text("Copied")
    refresh(page)
    expect(button).to_contain_text("Copied")
    expect(button).to_be_focused()

    page.locator("#find").press("ControlOrMeta+v")
    pasted = page.locator("#find").input_value()
    assert f"`default/{name}`" in pasted
    assert pasted.endswith(f"({server.url}/history/{run['id']}/)")
