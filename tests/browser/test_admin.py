"""The Django admin and the API reference, as parts of the dashboard."""

from playwright.sync_api import expect

CONTROLLERS = "/admin/controllers_app/controller/"


def test_the_front_page_pauses_shows_the_confirmation_and_resumes(page, server):
    page.goto("/admin/")
    page.get_by_role("button", name="Pause").click()
    page.get_by_label("Reason").fill("upgrade")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Confirmed: no reconcile")).to_be_visible()
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    assert server.results("pauses/") == []


def test_one_switch_sets_the_theme_everywhere_and_a_phone_does_not_scroll_sideways(page):
    def looks(url):
        page.goto(url)
        expect(page.get_by_role("navigation", name="Main")).to_be_attached()
        return page.evaluate("""() => {
            const [root, body] = [document.documentElement, getComputedStyle(document.body)];
            const background = getComputedStyle(root).backgroundColor;
            return [background, body.color, body.font, root.scrollWidth];
        }""")

    page.set_viewport_size({"width": 390, "height": 844})
    light = looks(CONTROLLERS)
    page.get_by_label("Switch between light and dark").click()
    dark = looks("/audit/")
    assert dark != light
    for url in (CONTROLLERS, "/admin/dashboard/grant/add/", "/api/v1/docs/"):
        assert looks(url) == dark, url


def test_a_page_says_that_its_users_access_has_ended(page, server, console):
    page.context.clear_cookies()
    page.goto(server.manage("login-link", "leaver", "--create", "viewer"))
    page.get_by_role("button", name="Sign in as leaver").click()
    expect(page.locator("#live-toggle")).to_be_visible()
    leave = "from django.contrib.auth.models import User as U; U.objects.get(username='leaver')"
    server.manage("shell", "--command", f"{leave}.groups.clear()")
    expect(page.get_by_role("alert")).to_contain_text("Your access to this page has ended.")
    page.close()
    console.clear()  # of the 403
